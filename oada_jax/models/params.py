"""Parameters: a plain nested dict with keys such as "vocabulary", "encoder" and "decoder"."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from oada_jax.errors import OadaError

type Params = dict[str, Any]


def split(params: Params, pattern: str) -> tuple[Params, Params]:
    """Those whose path, such as "encoder/norm/scale", has the pattern; and the rest."""
    flat = flatten_dict(params, sep="/")
    chosen = {path: flat.pop(path) for path in list(flat) if re.search(pattern, path)}
    return unflatten_dict(chosen, sep="/"), unflatten_dict(flat, sep="/")


def merge(first: Params, second: Params) -> Params:
    return unflatten_dict(flatten_dict(first) | flatten_dict(second))


def add(first: Params, second: Params) -> Params:
    """Their union, with the sum of any that both have."""
    left, right = flatten_dict(first), flatten_dict(second)
    return unflatten_dict(left | {p: x + left[p] if p in left else x for p, x in right.items()})


def on_host(tensor: np.ndarray) -> np.ndarray:
    """Aligned as JAX aligns its own arrays, so that a CPU computes with it and not with a copy."""
    return np.asarray(jax.device_put(tensor)) if jax.default_backend() == "cpu" else tensor


def read_params(path: Path) -> Params:
    try:
        with safe_open(path, "numpy") as file:
            flat = {name: on_host(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise OadaError(f"{path} is missing or damaged: {error}") from error
    return unflatten_dict(flat, sep="/")


def write_params(path: Path, params: Params, **metadata: str) -> None:
    flat = {name: np.ascontiguousarray(x) for name, x in flatten_dict(params, sep="/").items()}
    try:
        save_file(flat, path, metadata or None)
    except SafetensorError as error:  # As on a full disk.
        raise OSError(str(error)) from error
