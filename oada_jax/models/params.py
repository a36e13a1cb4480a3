"""Parameters: a plain nested dict with the keys "vocabulary", "encoder", "memory" and "decoder"."""

import re
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict

Params = dict[str, Any]


def split(params: Params, pattern: str) -> tuple[Params, Params]:
    """Those whose path, such as "encoder/norm/scale", has the pattern; and the rest."""
    flat = flatten_dict(params, sep="/")
    chosen = {path: flat.pop(path) for path in list(flat) if re.search(pattern, path)}
    return unflatten_dict(chosen, sep="/"), unflatten_dict(flat, sep="/")


def merge(first: Params, second: Params) -> Params:
    return unflatten_dict(flatten_dict(first) | flatten_dict(second))
