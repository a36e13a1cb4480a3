"""BART: its architecture from a Hugging Face config, and the names of its weights there."""

from typing import Any

import numpy as np

from oada_jax.models.architecture import Architecture

# Rewrites that turn a path in our parameters into a name in the checkpoint, applied in turn.
NAMES = (
    (r"^vocabulary/embedding", "shared/weight"),
    (r"^vocabulary/output", "lm_head/weight"),
    (r"^vocabulary/bias", "final_logits_bias"),
    (r"^memory/(block_\d+)", r"decoder/\1/encoder_attn"),
    (r"block_(\d+)", r"layers/\1"),
    (r"/positions", "/embed_positions/weight"),
    (r"/norm/", "/layernorm_embedding/"),
    (r"self_(attention|context)", "self_attn"),
    (r"cross_attention", "encoder_attn"),
    (r"/(q|k|v)(uery|ey|alue)/", r"/\1_proj/"),
    (r"/output/", "/out_proj/"),
    (r"self_norm", "self_attn_layer_norm"),
    (r"cross_norm", "encoder_attn_layer_norm"),
    (r"feed_forward_norm", "final_layer_norm"),
    (r"feed_forward/up", "fc1"),
    (r"feed_forward/down", "fc2"),
    (r"/scale$", "/weight"),
)


def architecture(config: Any) -> Architecture:
    head_width = config.d_model // config.encoder_attention_heads
    return Architecture(
        vocabulary_size=config.vocab_size,
        width=config.d_model,
        heads=config.encoder_attention_heads,
        head_width=head_width,
        feed_forward_width=config.encoder_ffn_dim,
        encoder_layers=config.encoder_layers,
        decoder_layers=config.decoder_layers,
        activation=config.activation_function,
        biases=True,
        pre_norm=False,
        norm_epsilon=1e-5,
        attention_scale=head_width**-0.5,
        embedding_scale=config.d_model**0.5 if config.scale_embedding else 1.0,
        absolute_positions=config.max_position_embeddings,
        position_offset=2,
        decoder_start_token=config.decoder_start_token_id,
        end_token=config.eos_token_id,
        opening_tokens=(config.bos_token_id,),
    )


def config(shape: Architecture) -> dict[str, Any]:
    """The inverse of `architecture`."""
    return {
        "architectures": ["BartForConditionalGeneration"],
        "model_type": "bart",
        "vocab_size": shape.vocabulary_size,
        "d_model": shape.width,
        **{f"{side}_attention_heads": shape.heads for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": shape.feed_forward_width for side in ("encoder", "decoder")},
        "encoder_layers": shape.encoder_layers,
        "decoder_layers": shape.decoder_layers,
        "activation_function": shape.activation,
        "normalize_before": False,  # CTranslate2's converter reads it.
        "scale_embedding": shape.embedding_scale != 1,
        "max_position_embeddings": shape.absolute_positions,
        "tie_word_embeddings": shape.tied_output,
        "bos_token_id": shape.opening_tokens[0],
        "forced_eos_token_id": None,
    }


def stored(name: str, tensor: np.ndarray, shape: Architecture) -> tuple[str, np.ndarray]:
    """A tensor from `NAMES`, as transformers saves it."""
    if name == "final_logits_bias":
        return name, tensor[None]
    return name if name.startswith("lm_head") else f"model.{name}", tensor
