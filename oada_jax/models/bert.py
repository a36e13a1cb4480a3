"""BERT, RoBERTa and XLM-R: architecture from a Hugging Face config, and weight names there."""

from typing import Any

import numpy as np

from oada_jax.models.architecture import Architecture

# Rewrites that turn a path in our parameters into a name in the checkpoint, applied in turn.
NAMES = (
    (r"^vocabulary/embedding", "embeddings/word_embeddings/weight"),
    (r"^vocabulary/bias", "lm_head/bias"),
    (r"^encoder/positions", "embeddings/position_embeddings/weight"),
    (r"^encoder/norm", "embeddings/LayerNorm"),
    (r"^words/dense", "lm_head/dense"),
    (r"^words/norm", "lm_head/layer_norm"),
    (r"^tags/matrix", "classifier/weight"),
    (r"^tags/bias", "classifier/bias"),
    (r"block_(\d+)", r"layer/\1"),
    (r"self_attention/output", "attention/output/dense"),
    (r"self_(attention|context)", "attention/self"),
    (r"self_norm", "attention/output/LayerNorm"),
    (r"feed_forward_norm", "output/LayerNorm"),
    (r"feed_forward/up", "intermediate/dense"),
    (r"feed_forward/down", "output/dense"),
    (r"/scale$", "/weight"),
)
# Every token is of the first segment, so that one row of this is added to the positions.
SEGMENTS = "embeddings.token_type_embeddings.weight"


def architecture(config: Any) -> Architecture:
    """Its special tokens are for the tokenizer to give."""
    head_width = config.hidden_size // config.num_attention_heads
    offset = 0 if config.model_type == "bert" else config.pad_token_id + 1
    return Architecture(
        vocabulary_size=config.vocab_size,
        width=config.hidden_size,
        heads=config.num_attention_heads,
        head_width=head_width,
        feed_forward_width=config.intermediate_size,
        encoder_layers=config.num_hidden_layers,
        decoder_layers=0,
        activation=config.hidden_act,
        biases=True,
        pre_norm=False,
        norm_epsilon=config.layer_norm_eps,
        attention_scale=head_width**-0.5,
        absolute_positions=config.max_position_embeddings - offset,
        position_offset=offset,
        decoder_start_token=0,
        end_token=0,
    )


def config(shape: Architecture) -> dict[str, Any]:
    """The inverse of `architecture`, for a tagger."""
    name = "Roberta" if shape.position_offset else "Bert"
    return {
        "architectures": [f"{name}ForTokenClassification"],
        "model_type": name.lower(),
        "vocab_size": shape.vocabulary_size,
        "hidden_size": shape.width,
        "num_attention_heads": shape.heads,
        "intermediate_size": shape.feed_forward_width,
        "num_hidden_layers": shape.encoder_layers,
        "hidden_act": shape.activation,
        "layer_norm_eps": shape.norm_epsilon,
        "max_position_embeddings": shape.absolute_positions + shape.position_offset,
        "type_vocab_size": 1,
    }


def stored(name: str, tensor: np.ndarray, shape: Architecture) -> tuple[str, np.ndarray]:
    """A tensor from `NAMES`, as transformers saves it."""
    body = "roberta" if shape.position_offset else "bert"
    if name == "lm_head.bias":  # A tagger has no use for it, and needs this one instead.
        name, tensor = SEGMENTS, np.zeros((1, shape.width), np.float32)
    return name if name.startswith("classifier") else f"{body}.{name}", tensor
