"""A tagger on disk: safetensors, a tokenizer and JSON, with no need of the hub or of pickle."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from oada_jax.atomic import new_folder
from oada_jax.errors import OadaError
from oada_jax.models.architecture import Architecture
from oada_jax.models.params import Params
from oada_jax.models.subwords import Subwords
from oada_jax.schemes.text import Task
from oada_jax.settings import PredictSettings

FORMAT_VERSION = 1


class SavedModel(NamedTuple):
    architecture: Architecture
    params: Params
    subwords: Subwords
    task: Task
    predict: PredictSettings


def write_model(folder: Path, saved: SavedModel) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "scheme": "text",
        "task": asdict(saved.task),
        "predict": asdict(saved.predict),
        "architecture": asdict(saved.architecture),
        "unknown_token": saved.subwords.unknown,
    }
    weights = {path: np.asarray(x) for path, x in flatten_dict(saved.params, sep="/").items()}
    with new_folder(folder) as draft:
        (draft / "tagger.json").write_text(json.dumps(description, indent=2), encoding="utf-8")
        saved.subwords.tokenizer.save(str(draft / "tokenizer.json"))
        save_file(weights, draft / "weights.safetensors")


def read_model(folder: Path) -> SavedModel:
    try:
        description = json.loads((folder / "tagger.json").read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise OadaError(f"{folder} was saved by a later release. Upgrade oada_jax to open it.")
        weights = load_file(folder / "weights.safetensors")
        tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise OadaError(f"{folder} is not a whole model folder: {error}") from error
    shape = description["architecture"]
    return SavedModel(
        architecture=Architecture(**{**shape, "opening_tokens": tuple(shape["opening_tokens"])}),
        params=jax.device_put(unflatten_dict(weights, sep="/")),
        subwords=Subwords(tokenizer, description["unknown_token"]),
        task=Task(**description["task"]),
        predict=PredictSettings(**description["predict"]),
    )
