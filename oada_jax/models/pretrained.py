"""Brings in a pretrained backbone, by Hugging Face name or from a folder."""

import re
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import safe_open

from oada_jax.errors import OadaError
from oada_jax.models import bart, hub, t5
from oada_jax.models.layers import ACTIVATIONS
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.models.subwords import Subwords
from oada_jax.runtime import matmul_types

FAMILIES = {"bart": bart, "t5": t5}

# Other names under which checkpoints keep the same tensor.
_ALIASES = {
    "shared.weight": ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight"),
    ".wi.weight": (".wi_0.weight",),
}


class Backbone(NamedTuple):
    model: Seq2Seq
    params: Params
    subwords: Subwords


def load_backbone(name: str, dtype: str = "float32") -> Backbone:
    """`name` is a folder or a hub name. `dtype` is that of matmul operands; weights are float32."""
    folder = fetch(name)
    return Backbone(*load_model(folder, dtype), load_subwords(folder))


def load_subwords(folder: Path) -> Subwords:
    from transformers import AutoTokenizer  # Slow to import, and a saved tagger needs none of it.

    tokenizer = AutoTokenizer.from_pretrained(folder)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise OadaError(f"{folder} has no tokenizer. Put the model's tokenizer.json there.")
    return Subwords(tokenizer.backend_tokenizer, tokenizer.unk_token_id)


def fetch(name: str) -> Path:
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    return hub.download(name, ["*.json", "model*.safetensors", "merges.txt", "spiece.model"])


def load_model(
    folder: Path, dtype: str = "float32", *, weights: bool = True
) -> tuple[Seq2Seq, Params]:
    """Without `weights`, the parameters are only shapes."""
    from transformers import AutoConfig

    checkpoint = _Checkpoint(folder)
    config = AutoConfig.from_pretrained(folder)
    if config.model_type not in FAMILIES:
        raise OadaError(
            f"{folder} holds a {config.model_type} model. Supported: {', '.join(FAMILIES)}."
        )
    family = FAMILIES[config.model_type]
    # The config calls Flan-T5's output tied although it is not, so the file decides.
    shape = replace(family.architecture(config), tied_output="lm_head.weight" not in checkpoint)
    if shape.activation not in ACTIVATIONS:
        raise OadaError(f"{folder} uses the activation {shape.activation}, which is not supported.")

    model = Seq2Seq(shape, *matmul_types(dtype))
    shapes = jax.eval_shape(model.random_params, jax.random.key(0))
    if not weights:
        return model, shapes
    expected = flatten_dict(shapes, sep="/")
    params = {
        path: jax.device_put(checkpoint.read(checkpoint_name(family, path), leaf.shape))
        for path, leaf in expected.items()
    }
    return model, unflatten_dict(params, sep="/")


def checkpoint_name(family: ModuleType, path: str) -> str:
    for pattern, replacement in family.NAMES:
        path = re.sub(pattern, replacement, path)
    return path.replace("/", ".")


class _Checkpoint:
    """The tensors of a folder's safetensors files, however they are sharded."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        files = [safe_open(path, "numpy") for path in sorted(folder.glob("model*.safetensors"))]
        if not files or not (folder / "config.json").is_file():
            raise OadaError(f"{folder} is not a backbone: it needs config.json and safetensors.")
        self.tensors = {
            name.removeprefix("model."): (file, name)
            for file in files
            for name in file.keys()  # noqa: SIM118 (not a dict)
        }

    def __contains__(self, name: str) -> bool:
        return name in self.tensors

    def read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        others = [name.replace(old, new) for old, news in _ALIASES.items() for new in news]
        found = next((candidate for candidate in (name, *others) if candidate in self), None)
        if found is None and name == "final_logits_bias":
            return np.zeros(shape, np.float32)  # Pretrained BART is stored without it.
        if found is None:
            raise OadaError(f"The weights in {self.folder} lack {name}.")
        file, stored_name = self.tensors[found]
        tensor = np.squeeze(file.get_tensor(stored_name))
        if tensor.shape != tuple(size for size in shape if size != 1):
            raise OadaError(f"{name} in {self.folder} has shape {tensor.shape}, not {shape}.")
        return tensor.reshape(shape).astype(np.float32, copy=False)
