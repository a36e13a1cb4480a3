"""The host's half of decoding: it keeps the pool full, so that no row waits for a longer one.

Prompts go to pools by length, in powers of two, which keeps compilations few. A target that
outgrows its pool starts again in the next, so nothing is ever cut short.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from oada_jax import devices
from oada_jax.decoding.grammar import DONE, Cursor, Grammar, Text
from oada_jax.decoding.pool import FED, Prompts, admit, empty_pool, run_pool, start_rows
from oada_jax.decoding.sizes import length_bucket, power_of_four, take
from oada_jax.models.packing import HostArray, lengths_of, padded
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq

_CPU_POOL_TOKENS, _ACCELERATOR_POOL_TOKENS = 2**12, 2**15  # Rows times length.


class Prompt(NamedTuple):
    source: Sequence[int]
    vocabulary: Sequence[int]  # The token of each symbol.
    symbols: Sequence[int]  # The passage, as a target would spell it.
    word_edges: Sequence[int]


class Span(NamedTuple):
    """An entity, in the passage's token offsets."""

    start: int
    end: int
    label: int
    score: float


@dataclass(frozen=True)
class Decoder:
    model: Seq2Seq
    params: Params
    grammar: Grammar

    def decode(
        self, prompts: Sequence[Prompt], *, end_penalty: float = 0.0
    ) -> Iterator[tuple[int, list[Span]]]:
        """Each prompt's index and entities, in the order in which they finish."""
        waiting: dict[int, list[int]] = defaultdict(list)
        for index, prompt in enumerate(prompts):
            waiting[length_bucket(len(prompt.source))].append(index)
        while waiting:
            length = min(waiting)
            jobs = ((index, len(prompts[index].source)) for index in waiting.pop(length))
            queue = deque(sorted(jobs, key=lambda job: job[1]))
            for index, spans in self._drain(prompts, queue, length, float(end_penalty)):
                if spans is None:
                    waiting[2 * length].append(index)
                else:
                    yield index, spans

    def _drain(
        self,
        prompts: Sequence[Prompt],
        queue: deque[tuple[int, int]],
        length: int,
        end_penalty: float,
    ) -> Iterator[tuple[int, list[Span] | None]]:
        count, common = devices.local_count(), (self.model, self.params, self.grammar)
        size, intake, capacity, step_capacity = _pool_shape(-(-len(queue) // count), length)
        tenants: list[dict[int, int]] = [{} for _ in range(count)]  # Each occupied slot's prompt.
        pool = cache = None

        while queue or any(tenants):
            while queue and size - max(map(len, tenants)) >= intake:
                arrivals = []
                for own in tenants:
                    indices = take(queue, intake, capacity)
                    free = [slot for slot in range(size) if slot not in own][: len(indices)]
                    own.update(zip(free, indices, strict=True))
                    arrays = self._arrays([prompts[index] for index in indices], intake, length)
                    arrivals.append((arrays, padded([free], intake, fill=size)[0]))
                arrays, slots = devices.stack(arrivals)
                rows = start_rows(*common, arrays, capacity)
                if pool is None:
                    pool, cache = empty_pool(self.model, rows, size)
                pool = admit(pool, rows, slots)

            until_idle = intake if queue else size
            pool, cache = run_pool(*common, pool, cache, end_penalty, until_idle, step_capacity)
            cursors, positions = jax.device_get((pool.cursor, pool.position))
            for device, own in enumerate(tenants):
                cursor = jax.tree.map(itemgetter(device), cursors)
                for slot in list(own):
                    if cursor.state[slot] == DONE:
                        yield own.pop(slot), _spans(cursor, slot)
                    elif positions[device, slot] >= length:
                        yield own.pop(slot), None

    def _arrays(self, prompts: Sequence[Prompt], rows: int, length: int) -> Prompts:
        prompts = [*prompts, *[Prompt([], [], [], [0])] * (rows - len(prompts))]
        edges: HostArray = np.zeros((rows, length + 1), bool)
        for row, prompt in enumerate(prompts):
            edges[row, list(prompt.word_edges)] = True
        symbols = padded([prompt.symbols for prompt in prompts], length, fill=-1)
        choices = self.grammar.moves.shape[1] + length
        return Prompts(
            source=padded([prompt.source for prompt in prompts], length),
            source_lengths=lengths_of([prompt.source for prompt in prompts]),
            vocabulary=padded([prompt.vocabulary for prompt in prompts], choices, fill=-1),
            text=Text(symbols, starts_word=edges[:, :-1] & (symbols >= 0), ends_word=edges[:, 1:]),
        )


def _pool_shape(prompts: int, length: int) -> tuple[int, int, int, int]:
    """Its rows; the rows and the source tokens admitted at a time; and the tokens fed in a step."""
    on_cpu = jax.default_backend() == "cpu"
    tokens = _CPU_POOL_TOKENS if on_cpu else _ACCELERATOR_POOL_TOKENS
    size = max(1, min(tokens // length, power_of_four(prompts)))
    intake = max(1, size // 4)
    # A busy row feeds nearly two tokens. Below 32, a step costs what reading the weights does.
    step_capacity = max(size * 3 // 2, min(size * FED, 32)) if on_cpu else size * FED
    return size, intake, max(length, intake * length // 2), step_capacity


def _spans(cursor: Cursor, slot: int) -> list[Span]:
    columns = (column[slot, : cursor.found_count[slot]].tolist() for column in cursor.found)
    return [Span(*row) for row in zip(*columns, strict=True)]
