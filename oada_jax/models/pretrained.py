"""Brings in a pretrained backbone, by Hugging Face name or from a folder."""

import logging
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import safe_open

from oada_jax.errors import OadaError
from oada_jax.models import bart, bert, hub, t5
from oada_jax.models.encoder import Encoder
from oada_jax.models.layers import ACTIVATIONS
from oada_jax.models.params import Params, on_host
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.models.subwords import Subwords
from oada_jax.runtime import matmul_types

FAMILIES = {"bart": bart, "t5": t5, "bert": bert, "roberta": bert, "xlm-roberta": bert}

# Rewrites, applied in turn, of other names under which checkpoints keep the same tensors.
_ALIASES = (
    (r"^(model|bert|roberta)\.", ""),
    (r"^(en|de)coder\.embed_tokens\.", "shared."),
    (r"\.wi_0\.", ".wi."),
    (r"\.gamma$", ".weight"),
    (r"\.beta$", ".bias"),
    (r"^cls\.predictions\.(transform\.)?", "lm_head."),
    (r"^lm_head\.LayerNorm", "lm_head.layer_norm"),
)
_OPTIONAL = ("final_logits_bias", "lm_head.bias")  # Zero where a checkpoint lacks them.
_FILES = ["*.json", "model*.safetensors", "merges.txt", "vocab.txt", "spiece.model", "*.bpe.model"]


class Backbone(NamedTuple):
    model: Any  # A Seq2Seq or an Encoder.
    params: Params
    subwords: Subwords


def load_backbone(
    name: str, dtype: str = "float32", *, masked_words: bool | None = False
) -> Backbone:
    """`name` is a folder or a hub name. `dtype` is that of matmul operands; weights are float32."""
    folder = fetch(name)
    model, params = load_model(folder, dtype, masked_words=masked_words)
    tokenizer = _load_tokenizer(folder)
    if isinstance(model, Encoder):
        opening, end = tokenizer("").input_ids
        special = {"opening_tokens": (opening,), "end_token": end, "decoder_start_token": end}
        special["mask_token"] = tokenizer.mask_token_id or 0
        model = model.clone(architecture=replace(model.architecture, **special))
    return Backbone(model, params, Subwords(tokenizer.backend_tokenizer, tokenizer.unk_token_id))


def load_subwords(folder: Path) -> Subwords:
    tokenizer = _load_tokenizer(folder)
    return Subwords(tokenizer.backend_tokenizer, tokenizer.unk_token_id)


def _transformers() -> ModuleType:
    """Slow to import, and a saved tagger needs none of it."""

    def concerns_us(record: logging.LogRecord) -> bool:
        return "PyTorch was not found" not in record.getMessage()  # Our models need none.

    logger = logging.getLogger("transformers")
    logger.addFilter(concerns_us)
    try:
        import transformers
    finally:
        logger.removeFilter(concerns_us)
    return transformers


def _load_tokenizer(folder: Path) -> Any:
    tokenizer = _transformers().AutoTokenizer.from_pretrained(folder)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise OadaError(f"{folder} has no tokenizer. Put the model's tokenizer.json there.")
    return tokenizer


def fetch(name: str) -> Path:
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    return _download(name)


@cache  # A run opens its backbone more than once, and each download asks the hub.
def _download(name: str) -> Path:
    return hub.download(name, _FILES)


def load_model(
    folder: Path, dtype: str = "float32", *, weights: bool = True, masked_words: bool | None = False
) -> tuple[Any, Params]:
    """Without `weights`, the parameters are only shapes.

    `masked_words` asks for an encoder's pretrained head. None takes it if the checkpoint has one.
    """
    checkpoint = _Checkpoint(folder)
    config = _transformers().AutoConfig.from_pretrained(folder)
    if config.model_type not in FAMILIES:
        raise OadaError(
            f"{folder} holds a {config.model_type} model. Supported: {', '.join(FAMILIES)}."
        )
    family = FAMILIES[config.model_type]
    # The config calls Flan-T5's output tied although it is not, so the file decides.
    shape = replace(family.architecture(config), tied_output="lm_head.weight" not in checkpoint)
    if shape.activation not in ACTIVATIONS:
        raise OadaError(f"{folder} uses the activation {shape.activation}, which is not supported.")

    if masked_words is None:
        masked_words = "lm_head.dense.weight" in checkpoint
    types = matmul_types(dtype)
    model = (
        Encoder(shape, *types, masked_words=masked_words)
        if family is bert
        else Seq2Seq(shape, *types)
    )
    shapes = jax.eval_shape(model.random_params, jax.random.key(0))
    if not weights:
        return model, shapes
    params = {
        path: on_host(checkpoint.read(checkpoint_name(family, path), leaf.shape))
        for path, leaf in flatten_dict(shapes, sep="/").items()
    }
    if family is bert:
        segments = checkpoint.read(bert.SEGMENTS, (config.type_vocab_size, shape.width))
        params["encoder/positions"] = params["encoder/positions"] + segments[0]
    return model, unflatten_dict(params, sep="/")


def is_encoder(name: str) -> bool:
    return isinstance(load_model(fetch(name), weights=False)[0], Encoder)


def checkpoint_name(family: ModuleType, path: str) -> str:
    return _rewritten(path, family.NAMES).replace("/", ".")


def _rewritten(name: str, rewrites: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in rewrites:
        name = re.sub(pattern, replacement, name)
    return name


class _Checkpoint:
    """The tensors of a folder's safetensors files, however they are sharded."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        files = [safe_open(path, "numpy") for path in sorted(folder.glob("model*.safetensors"))]
        if not files or not (folder / "config.json").is_file():
            raise OadaError(f"{folder} is not a backbone: it needs config.json and safetensors.")
        self.tensors = {
            _rewritten(name, _ALIASES): (file, name)
            for file in files
            for name in file.keys()  # noqa: SIM118 (not a dict)
        }

    def __contains__(self, name: str) -> bool:
        return name in self.tensors

    def read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in self and name in _OPTIONAL:
            return np.zeros(shape, np.float32)
        if name not in self:
            raise OadaError(f"The weights in {self.folder} lack {name}.")
        file, stored_name = self.tensors[name]
        tensor = np.squeeze(file.get_tensor(stored_name))
        if tensor.shape != tuple(size for size in shape if size != 1):
            raise OadaError(f"{name} in {self.folder} has shape {tensor.shape}, not {shape}.")
        return tensor.reshape(shape).astype(np.float32, copy=False)
