"""The constraint on decoding: whatever is written reads back as labelled spans of the passage.

    target = opening, {mention, {mark}, ending}, end

A mention is a run of the passage's words. The cursor follows every place where the symbols so far
occur, each mark drops the first of those places, and a label's ending takes the first one left.
The functions here handle one row; the decode loop vmaps them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

# States of the automaton. Higher numbers are inside the opening or an ending.
BETWEEN, MENTION, MARKED, DONE = range(4)


class Grammar(NamedTuple):
    """An automaton over the scheme's own symbols. -1 means no such move, or no label."""

    moves: Int[Array, "states symbols"]
    labels: Int[Array, "states symbols"]  # The label that a move completes.
    start: Int[Array, ""]
    nested: Bool[Array, ""]


class Text(NamedTuple):
    """A passage, as what may be copied. Padding has the symbol -1."""

    symbols: Int[Array, "tokens"]
    starts_word: Bool[Array, "tokens"]
    ends_word: Bool[Array, "tokens"]


class Found(NamedTuple):
    """Entities so far, in token offsets."""

    starts: Int[Array, "entities"]
    ends: Int[Array, "entities"]
    labels: Int[Array, "entities"]
    scores: Float[Array, "entities"]


class Cursor(NamedTuple):
    state: Int[Array, ""]
    places: Bool[Array, "tokens"]  # The last token of each occurrence of the mention so far.
    free: Bool[Array, "tokens"]  # The occurrences that overlap nothing taken.
    length: Int[Array, ""]  # Of the mention.
    log_prob: Float[Array, ""]  # Of the entity so far.
    taken: Bool[Array, "tokens"]  # Stays empty where entities may nest.
    found: Found
    found_count: Int[Array, ""]


def build_grammar(
    *, opening: Sequence[int], endings: Sequence[Sequence[int]], mark: int, end: int, nested: bool
) -> Grammar:
    """No ending may be the start of another, nor begin with the mark."""
    states = DONE + 1 + len(opening) + sum(map(len, endings))
    symbols = 1 + max(mark, end, *opening, *map(max, endings))
    moves, labels = np.full((2, states, symbols), -1, np.int32)
    unused = iter(range(DONE + 1, states))

    start = BETWEEN
    for symbol in reversed(opening):
        start, following = next(unused), start
        moves[start, symbol] = following
    moves[BETWEEN, end] = DONE
    moves[MENTION, mark] = MARKED
    for label, ending in enumerate(endings):
        state = MENTION
        for symbol in ending[:-1]:
            if moves[state, symbol] < 0:
                moves[state, symbol] = next(unused)
            state = int(moves[state, symbol])
        moves[state, ending[-1]], labels[state, ending[-1]] = BETWEEN, label
    moves[MARKED], labels[MARKED] = moves[MENTION], labels[MENTION]
    return Grammar(jnp.array(moves), jnp.array(labels), jnp.int32(start), jnp.bool_(nested))


def start_cursor(grammar: Grammar, tokens: int, entities: int) -> Cursor:
    nowhere, none = jnp.zeros(tokens, bool), jnp.zeros(entities, int)
    found = Found(none, none, none, jnp.zeros(entities))
    zero = jnp.zeros((), int)
    return Cursor(grammar.start, nowhere, nowhere, zero, jnp.zeros(()), nowhere, found, zero)


def allowed(grammar: Grammar, text: Text, cursor: Cursor, choices: int) -> Bool[Array, "choices"]:
    """The symbols that may come next. Until the cursor is done, there is always one."""
    _, copyable = _next_places(text, cursor)
    copies = jnp.any(copyable & (text.symbols == jnp.arange(choices)[:, None]), axis=1)

    targets = grammar.moves[cursor.state]
    can_mark = jnp.any(_after_mark(text, cursor) & cursor.free)
    can_leave = (cursor.state != MENTION) | jnp.any(cursor.free & text.ends_word)
    moves = (targets >= 0) & jnp.where(targets == MARKED, can_mark, can_leave)
    return copies | jnp.pad(moves, (0, choices - len(moves)))


def advance(
    grammar: Grammar, text: Text, cursor: Cursor, symbol: Int[Array, ""], log_prob: Float[Array, ""]
) -> Cursor:
    """The cursor after an allowed symbol."""
    places, free = (where & (text.symbols == symbol) for where in _next_places(text, cursor))
    cursor = cursor._replace(log_prob=cursor.log_prob + log_prob)
    copied = cursor._replace(
        state=jnp.int32(MENTION), places=places, free=free, length=cursor.length + 1
    )

    state, label = grammar.moves[cursor.state, symbol], grammar.labels[cursor.state, symbol]
    remaining = jnp.where(state == MARKED, _after_mark(text, cursor), cursor.places)
    moved = cursor._replace(
        state=state,
        places=remaining,
        free=cursor.free & remaining,
        log_prob=jnp.where(state == BETWEEN, 0, cursor.log_prob),
    )
    moved = select(label >= 0, _record(grammar, text, moved, label, cursor.log_prob), moved)
    return select(cursor.state == DONE, cursor, select(jnp.any(free), copied, moved))


def follow_forced(
    grammar: Grammar, text: Text, cursor: Cursor, *, choices: int, most: int
) -> tuple[Int[Array, "most"], Int[Array, ""], Cursor]:
    """Takes symbols while there is no other choice. Gives them, their number and the cursor."""

    def take(cursor: Cursor, _: None) -> tuple[Cursor, tuple[Array, Array]]:
        options = allowed(grammar, text, cursor, choices)
        symbol, is_forced = jnp.argmax(options), options.sum() == 1
        following = advance(grammar, text, cursor, symbol, jnp.zeros(()))
        return select(is_forced, following, cursor), (symbol, is_forced)

    cursor, (symbols, are_forced) = jax.lax.scan(take, cursor, length=most)
    return symbols, are_forced.sum(), cursor


def _next_places(text: Text, cursor: Cursor) -> tuple[Bool[Array, "tokens"], Bool[Array, "tokens"]]:
    """The tokens that could start or extend a mention, and the free ones among them."""

    def following(places: Array) -> Array:
        extended = (cursor.state == MENTION) & jnp.pad(places[:-1], (1, 0)) & (text.symbols >= 0)
        return jnp.where(cursor.state == BETWEEN, text.starts_word, extended)

    return following(cursor.places), following(cursor.free) & ~cursor.taken


def _after_mark(text: Text, cursor: Cursor) -> Bool[Array, "tokens"]:
    whole = cursor.places & text.ends_word
    return whole & (jnp.cumsum(whole) > 1)


def _record(grammar: Grammar, text: Text, cursor: Cursor, label: Array, log_prob: Array) -> Cursor:
    """Labels the first occurrence that is new. A model with none to offer is repeating: stop it."""
    found, positions = cursor.found, jnp.arange(len(text.symbols))
    alike = (found.labels == label) & (found.ends - found.starts == cursor.length)
    repeats = jnp.any(alike & (found.ends == positions[:, None] + 1), axis=1)
    candidates = cursor.free & text.ends_word & ~repeats
    end = jnp.argmax(candidates) + 1
    start = end - cursor.length

    entity = Found(start, end, label, jnp.exp(log_prob))
    recorded = cursor._replace(
        length=jnp.zeros_like(cursor.length),
        taken=cursor.taken | (~grammar.nested & (positions >= start) & (positions < end)),
        found=jax.tree.map(lambda old, new: old.at[cursor.found_count].set(new), found, entity),
        found_count=cursor.found_count + 1,
    )
    return select(jnp.any(candidates), recorded, cursor._replace(state=jnp.int32(DONE)))


def select[Tree](condition: Bool[Array, ""], then: Tree, otherwise: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), then, otherwise)
