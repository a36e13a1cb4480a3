"""PromptNER's network (Shen et al., 2023): an encoder that fills a prompt for each entity.

A prompt is a position slot and a type slot. Here the first is a word's own first token, which costs
nothing more, and the second is a mask at that word's position. A row is the masks and then the
source. A mask sees the source and itself, and the source sees no mask.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from oada_jax.models.attention import mask_bias
from oada_jax.models.dropout import NO_DROPOUT, Dropout
from oada_jax.models.encoder import Encoder
from oada_jax.models.packing import Packing
from oada_jax.models.params import Params, add
from oada_jax.models.places import tokens_and_places
from oada_jax.models.stack import Pass

_MATCH_WIDTH = 32
_SURE = 10.0  # A logit, for what lies beyond the words.
_IMPOSSIBLE = 1e3  # A logit, yet far from the mask of what is no word at all.
# A first word's starting logits, by its offset from the prompt's: from -2 or less to 2 or more.
_OFFSET_PRIOR = (0, 2, 6, 2, 0)


class Fillings(NamedTuple):
    """One row's log-probabilities. Word n is the one at which prompt n stands."""

    filled: Float[Array, "prompts"]  # The logit of holding any entity.
    first: Float[Array, "prompts words"]
    going_on: Float[Array, "prompts words"]  # Through each word, summed from the left.
    stopping: Float[Array, "prompts words"]  # Of ending at each word, having reached it.
    slot_types: Float[Array, "prompts labels"]  # Logits, to which the entity's words add theirs.
    word_types: Float[Array, "words labels"]

    def last(self, prompt: Array, first: Array, last: Array) -> Array:
        """Of a last word, given the first. The arguments broadcast, as they do for `types`."""
        going_on = self.going_on[prompt, last] - self.going_on[prompt, first]
        return going_on + self.stopping[prompt, last]

    def types(self, prompt: Array, first: Array, last: Array) -> Float[Array, "... labels"]:
        sums = jnp.pad(jnp.cumsum(self.word_types, axis=0), ((1, 0), (0, 0)))
        mean = (sums[last + 1] - sums[first]) / (last + 1 - first)[..., None]
        return jax.nn.log_softmax(self.slot_types[prompt] + mean)


class SlotFiller(Encoder):
    def encode(
        self,
        tokens: Int[Array, "batch source"],
        lengths: Int[Array, "batch"],
        *,
        capacity: int | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> Float[Array, "capacity width"]:
        tokens, places = tokens_and_places(tokens, self.architecture)
        cells, is_slot = jnp.arange(tokens.shape[1]), places >= 0
        positions = jnp.where(is_slot, places, cells - is_slot.sum(axis=1, keepdims=True))
        is_own = cells == cells[:, None]
        visible = (cells < lengths[:, None])[:, None] & (~is_slot[:, None] | is_own)
        packing = Packing.of(lengths, len(cells), capacity)
        shared = Pass(packing, positions, mask_bias(visible)[:, None], dropout)
        return dropout(self.encoder(self.vocabulary.embed(packing.pack(tokens)), shared)[0], "head")

    def fillings(
        self, hidden: Float[Array, "batch source width"], ids: Int[Array, "batch source"], most: int
    ) -> Fillings:
        """For each row, of its first `most` prompts."""
        tokens, places = tokens_and_places(ids, self.architecture)
        anchors = places[:, :most]
        cells = anchors + (places >= 0).sum(axis=1, keepdims=True)
        is_spare = jnp.take_along_axis(tokens, cells, axis=1) == self.architecture.end_token
        return jax.vmap(_fillings, (None, 0, 0, 0))(
            self.get_variable("params", "slots"),
            jnp.take_along_axis(hidden, cells[..., None], axis=1, mode="clip"),
            hidden[:, :most],
            (anchors >= 0) & ~is_spare,
        )


def _fillings(
    head: Params,
    words: Float[Array, "prompts width"],
    masks: Float[Array, "prompts width"],
    is_word: Bool[Array, "prompts"],
) -> Fillings:
    def linear(name: str, x: Array) -> Array:
        return x @ head[name]["matrix"].T + head[name]["bias"]

    def pointing(name: str) -> Float[Array, "prompts words"]:
        matches = linear(f"{name}_query", words) @ linear(f"{name}_key", words).T
        return matches * _MATCH_WIDTH**-0.5 + linear(name, words).T

    numbers, reach = jnp.arange(len(words)), len(_OFFSET_PRIOR) // 2
    offsets = jnp.clip(numbers - numbers[:, None], -reach, reach) + reach
    near = jnp.take_along_axis(linear("offset", words) + jnp.array(_OFFSET_PRIOR), offsets, 1)
    inside = pointing("inside")
    # One logit says both where entities begin and where they go on. Two would learn to split names.
    in_entity = jnp.where(is_word, linear("inside", words)[:, 0], -_SURE)
    begins = -jnp.logaddexp(-in_entity, jnp.pad(in_entity[:-1], (1, 0), constant_values=-_SURE))
    outside = jnp.where(is_word, jax.nn.log_sigmoid(-inside), 0)
    return Fillings(
        filled=begins + linear("filled", masks)[:, 0],
        first=jax.nn.log_softmax(pointing("first") + near + mask_bias(is_word)),
        going_on=jnp.cumsum(jax.nn.log_sigmoid(inside), axis=1),
        stopping=jnp.pad(outside[:, 1:], ((0, 0), (0, 1))) + mask_bias(is_word),
        slot_types=linear("slot_type", masks),
        word_types=linear("word_type", words),
    )


def pointing_nearby(weights: Params, words_back: int) -> Params:
    """With which an entity starts at its prompt's word, or at most so many words before it."""
    offsets = np.arange(len(_OFFSET_PRIOR)) - len(_OFFSET_PRIOR) // 2
    bias = np.where((-words_back <= offsets) & (offsets <= 0), 0, -_IMPOSSIBLE)
    return add(weights, {"slots": {"offset": {"bias": bias.astype(np.float32)}}})


def new_slot_head(width: int, labels: int, seed: int) -> Params:
    sizes = {"filled": 1, "first": 1, "inside": 1, "offset": len(_OFFSET_PRIOR)}
    sizes |= {"slot_type": labels, "word_type": labels}
    sizes |= {
        f"{edge}_{end}": _MATCH_WIDTH for edge in ("first", "inside") for end in ("query", "key")
    }
    random = np.random.default_rng([seed, 5])
    return {
        "slots": {
            name: {
                "matrix": 0.02 * random.standard_normal((size, width), np.float32),
                "bias": np.zeros(size, np.float32),
            }
            for name, size in sizes.items()
        }
    }
