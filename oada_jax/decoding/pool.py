"""The compiled half of decoding: a pool of rows, each at its own step of its own target.

Each local device has a pool, so callers add a leading device axis to the shapes given here.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from oada_jax.decoding.grammar import (
    DONE,
    Cursor,
    Grammar,
    Text,
    advance,
    allowed,
    follow_forced,
    select,
    start_cursor,
)
from oada_jax.devices import on_each
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.models.stack import Cache, Memory

# The most tokens that a row is fed in a step: the one it chose, then any that the grammar forces.
FED = 4


class Prompts(NamedTuple):
    source: Int[Array, "rows length"]
    source_lengths: Int[Array, "rows"]
    vocabulary: Int[Array, "rows choices"]
    text: Text


class Rows(NamedTuple):
    """Everything about a row but its cache, whose stale entries the causal mask hides."""

    memory: Memory
    vocabulary: Int[Array, "rows choices"]
    text: Text
    cursor: Cursor
    token: Int[Array, "rows"]
    position: Int[Array, "rows"]

    @property
    def busy(self) -> Bool[Array, "rows"]:
        """A row stops when it is done or its cache, as long as its source may be, is full."""
        return (self.cursor.state != DONE) & (self.position < self.text.symbols.shape[1])


@on_each(static=("model", "capacity"), shared=("params", "grammar"))
def start_rows(
    model: Seq2Seq, params: Params, grammar: Grammar, prompts: Prompts, capacity: int
) -> Rows:
    memory = model.with_params(params).encode(
        prompts.source, prompts.source_lengths, capacity=capacity
    )
    memory = memory._replace(layers=tuple(layer.stored() for layer in memory.layers))
    count, length = prompts.source.shape
    cursor = jax.vmap(lambda: start_cursor(grammar, length, length), axis_size=count)()
    token = jnp.full(count, model.architecture.decoder_start_token, int)
    return Rows(memory, prompts.vocabulary, prompts.text, cursor, token, jnp.zeros(count, int))


@on_each(static=("model", "size"))
def empty_pool(model: Seq2Seq, like: Rows, size: int) -> tuple[Rows, Cache]:
    pool = jax.tree.map(lambda x: jnp.zeros_like(x, shape=(size, *x.shape[1:])), like)
    pool = pool._replace(cursor=pool.cursor._replace(state=pool.cursor.state + DONE))
    return pool, model.empty_cache(size, like.text.symbols.shape[1])


@on_each(donated=("pool",))
def admit(pool: Rows, new: Rows, slots: Int[Array, "new"]) -> Rows:
    """A row whose slot is out of range is left out."""
    return jax.tree.map(lambda old, x: old.at[slots].set(x, mode="drop"), pool, new)


@on_each(
    static=("model", "capacity"),
    shared=("params", "grammar", "end_penalty", "until_idle"),
    donated=("pool", "cache"),
)
def run_pool(
    model: Seq2Seq,
    params: Params,
    grammar: Grammar,
    pool: Rows,
    cache: Cache,
    end_penalty: Float[Array, ""] | float,
    until_idle: Int[Array, ""] | int,
    capacity: int,
) -> tuple[Rows, Cache]:
    """Greedy steps until that many rows are idle. Rows past a step's `capacity` in tokens wait."""
    network = model.with_params(params)
    is_end = pool.vocabulary == model.architecture.end_token

    def choose(logits: Array, text: Text, cursor: Cursor, is_end: Array) -> tuple[Array, Cursor]:
        logits = jnp.where(allowed(grammar, text, cursor, len(logits)), logits, -1e9)
        symbol = jnp.argmax(logits - end_penalty * is_end)
        return symbol, advance(grammar, text, cursor, symbol, jax.nn.log_softmax(logits)[symbol])

    def step(carry: tuple[Rows, Cache]) -> tuple[Rows, Cache]:
        rows, cache = carry
        forced = partial(follow_forced, grammar, choices=is_end.shape[1], most=FED - 1)
        symbols, count, cursor = jax.vmap(forced)(rows.text, rows.cursor)
        fed = jnp.column_stack([rows.token, jnp.take_along_axis(rows.vocabulary, symbols, axis=1)])
        lengths = rows.busy * (1 + count)
        lengths *= jnp.cumsum(lengths) <= capacity

        hidden, cache = network.decode_step(
            fed, lengths, rows.position, rows.memory, cache, capacity=capacity
        )
        logits = network.logits(hidden, rows.vocabulary, rows.memory)[:, 0]
        symbol, cursor = jax.vmap(choose)(logits, rows.text, cursor, is_end)
        token = jnp.take_along_axis(rows.vocabulary, symbol[:, None], axis=1)[:, 0]
        position = rows.position + lengths
        in_cache = (lengths > 0) & (position <= rows.text.symbols.shape[1])
        cursor, token = jax.vmap(select)(in_cache, (cursor, token), (rows.cursor, rows.token))
        return rows._replace(cursor=cursor, token=token, position=position), cache

    return jax.lax.while_loop(lambda c: jnp.sum(~c[0].busy) < until_idle, step, (pool, cache))
