"""The numbers and switches that tell one backbone from another."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Architecture:
    vocabulary_size: int
    width: int
    heads: int
    head_width: int
    feed_forward_width: int
    encoder_layers: int
    decoder_layers: int  # 0 in BERT and RoBERTa.

    activation: str
    gated: bool = False
    biases: bool  # Without them, norms are RMS norms.
    pre_norm: bool  # Normalise each sublayer's input and the stack's output, not the reverse.
    norm_epsilon: float

    attention_scale: float = 1.0
    embedding_scale: float = 1.0
    output_scale: float = 1.0
    tied_output: bool = True

    # A model has either learned absolute positions or T5's relative ones.
    absolute_positions: int = 0
    position_offset: int = 0
    relative_buckets: int = 0
    relative_max_distance: int = 0

    decoder_start_token: int
    end_token: int
    opening_tokens: tuple[int, ...] = ()  # What sources and targets began with in pretraining.
    mask_token: int = 0

    def framed(self, tokens: Iterable[int]) -> list[int]:
        return [*self.opening_tokens, *tokens, self.end_token]
