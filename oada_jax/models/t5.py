"""T5 v1.0, v1.1 and Flan: architecture from a Hugging Face config, and weight names there."""

from typing import Any

import numpy as np

from oada_jax.models.architecture import Architecture

# Rewrites that turn a path in our parameters into a name in the checkpoint, applied in turn.
NAMES = (
    (r"^vocabulary/embedding", "shared/weight"),
    (r"^vocabulary/output", "lm_head/weight"),
    (r"^memory/(block_\d+)", r"decoder/\1/cross_attention"),
    (r"/positions", "/block_0/self_attention/relative_attention_bias/weight"),
    (r"/norm/", "/final_layer_norm/"),
    (r"block_(\d+)", r"block/\1/layer"),
    (r"self_(attention|context)", "0/SelfAttention"),
    (r"cross_attention", "1/EncDecAttention"),
    (r"/(q|k|v|o)(uery|ey|alue|utput)/", r"/\1/"),
    (r"self_norm", "0/layer_norm"),
    (r"cross_norm", "1/layer_norm"),
    (r"^(encoder.*)feed_forward", r"\g<1>1/feed_forward"),
    (r"^(decoder.*)feed_forward", r"\g<1>2/feed_forward"),
    (r"feed_forward_norm", "layer_norm"),
    (r"feed_forward/up", "DenseReluDense/wi"),
    (r"feed_forward/gate", "DenseReluDense/wi_1"),
    (r"feed_forward/down", "DenseReluDense/wo"),
    (r"/scale$", "/weight"),
)


def architecture(config: Any) -> Architecture:
    return Architecture(
        vocabulary_size=config.vocab_size,
        width=config.d_model,
        heads=config.num_heads,
        head_width=config.d_kv,
        feed_forward_width=config.d_ff,
        encoder_layers=config.num_layers,
        decoder_layers=config.num_decoder_layers,
        activation=config.dense_act_fn,
        gated=config.is_gated_act,
        biases=False,
        pre_norm=True,
        norm_epsilon=config.layer_norm_epsilon,
        output_scale=config.d_model**-0.5 if config.scale_decoder_outputs else 1.0,
        relative_buckets=config.relative_attention_num_buckets,
        relative_max_distance=config.relative_attention_max_distance,
        decoder_start_token=config.pad_token_id,
        end_token=config.eos_token_id,
    )


def config(shape: Architecture) -> dict[str, Any]:
    """The inverse of `architecture`."""
    gated = "gated-gelu" if shape.activation == "gelu_new" else f"gated-{shape.activation}"
    return {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "vocab_size": shape.vocabulary_size,
        "d_model": shape.width,
        "num_heads": shape.heads,
        "d_kv": shape.head_width,
        "d_ff": shape.feed_forward_width,
        "num_layers": shape.encoder_layers,
        "num_decoder_layers": shape.decoder_layers,
        "feed_forward_proj": gated if shape.gated else shape.activation,
        "layer_norm_epsilon": shape.norm_epsilon,
        "tie_word_embeddings": shape.output_scale != 1,  # To transformers it means "scaled".
        "relative_attention_num_buckets": shape.relative_buckets,
        "relative_attention_max_distance": shape.relative_max_distance,
    }


def stored(name: str, tensor: np.ndarray, shape: Architecture) -> tuple[str, np.ndarray]:
    """A tensor from `NAMES`, as transformers saves it."""
    return name.replace(".wi.", ".wi_0.") if shape.gated else name, tensor
