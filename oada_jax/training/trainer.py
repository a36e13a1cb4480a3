"""A run's state and its compiled step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from oada_jax import devices
from oada_jax.models.adapters import fold_adapters, new_adapters
from oada_jax.models.params import Params, merge, split
from oada_jax.settings import Settings
from oada_jax.training.criterion import Criterion, Example
from oada_jax.training.schedule import Schedule, deal
from oada_jax.training.step import Constants, Share, TrainState, make_optimizer, make_step
from oada_jax.training.widths import narrow_steps


class _Shaped(NamedTuple):
    criterion: Criterion
    step: Any


class Trainer:
    """Trains a member for each schedule, in turn, each for `steps`. They share compilations.

    Embeddings stay frozen. From a seed, `new_head` gives the parameters that the backbone lacks.
    """

    def __init__(
        self,
        criterion: Criterion,
        params: Params,
        schedules: Sequence[Schedule],
        settings: Settings,
        steps: int,
        new_head: Callable[[int], Params] = lambda seed: {},
    ) -> None:
        self.model, self.schedules, self.settings = criterion.model, schedules, settings
        self.steps, self.total_steps = steps, steps * len(schedules)
        self._shaped, self._new_head = self._shapes(criterion), new_head
        self._new_moments = jax.jit(make_optimizer(settings.train).init)
        # On the host, to leave an accelerator's memory to the weights that it computes with.
        self.frozen, self._pretrained = split(params, "" if settings.train.rank else "^vocabulary")
        self._constants = devices.replicate(
            Constants(
                self.model.frozen(self.frozen),
                seed=jnp.uint32(settings.seed % 2**32),
                steps=jnp.int32(steps),
                learning_rate=jnp.float32(settings.train.peak_rate),
                speedups=dict.fromkeys(new_head(0), jnp.float32(settings.train.head_speedup)),
            )
        )
        self._prepared: dict[int, Any] = {}
        self.resume(self._start_of(member=0))

    @property
    def trained(self) -> Params:
        """The current member's own parameters."""
        return jax.device_get(self.state.params)

    @property
    def params(self) -> Params:
        return fold_adapters(merge(self.frozen, self.trained))

    def compiling_steps(self) -> list[int]:
        """Of the steps that are left, the first of each shape."""
        backwards = reversed(range(self.done, self.total_steps))
        return sorted({id(self._shaped[step]): step for step in backwards}.values())

    def resume(self, state: TrainState) -> None:
        self.state, self.done = devices.replicate(state), int(state.step)

    def update(self, stop: int = 0) -> dict[str, Any]:
        """Takes the next step and gives its metrics. Their `stop` is the highest of any process."""
        if self.done and self.done % self.steps == 0:
            self.resume(self._start_of(self.done // self.steps))
        batches = self._prepared.get(self.done) or self._batches(self.done)
        share = Share(batches, np.full(devices.local_count(), stop, np.int32))  # type: ignore[arg-type]
        self.state, metrics = self._shaped[self.done].step(self.state, self._constants, share)
        self.done += 1
        if self.done < self.total_steps:
            self._prepared = {self.done: self._batches(self.done)}  # Made while the devices work.
        return {name: value.item() for name, value in jax.device_get(metrics).items()}

    def _shapes(self, criterion: Criterion) -> list[_Shaped]:
        """For each step, one of at most two."""
        longest = np.zeros((self.total_steps, 2), int)

        def hands(steps: Iterable[int]) -> Iterator[list[Example]]:
            for step in steps:
                own = self._hands(step)
                longest[step] = np.max([(len(e.source), len(e.target)) for e in chain(*own)], 0)
                yield from own

        def shaped(steps: Iterable[int]) -> _Shaped:
            fitted = criterion.fitting(hands(steps))
            return _Shaped(fitted, make_step(fitted, self.settings))

        wide = shaped(range(self.total_steps))
        is_narrow = narrow_steps(longest, rows=self.settings.train.batch_size // devices.count())
        # An accelerator takes longer to compile, and loses far less to padding.
        if jax.default_backend() != "cpu" or not is_narrow.any():
            return [wide] * self.total_steps
        narrow = shaped(np.flatnonzero(is_narrow).tolist())
        return [narrow if own else wide for own in is_narrow]

    def _start_of(self, member: int) -> TrainState:
        seed, train = self.schedules[member].seed, self.settings.train
        # Copied, since a step writes over its state.
        own = new_adapters(self.frozen, train.rank, seed) if train.rank else self._pretrained
        params = jax.tree.map(jnp.array, merge(own, self._new_head(seed)))
        return TrainState(jnp.int32(member * self.steps), params, self._new_moments(params))

    def _batches(self, step: int) -> Any:
        hands, parts = self._hands(step), self.settings.train.accumulation
        by_device = [hands[first : first + parts] for first in range(0, len(hands), parts)]
        return devices.stack(
            [
                devices.stack([self._shaped[step].criterion.batch(hand) for hand in own])
                for own in devices.local_part(by_device)
            ]
        )

    def _hands(self, step: int) -> list[list[Example]]:
        member, step = divmod(step, self.steps)
        hands = devices.count() * self.settings.train.accumulation
        return deal(self.schedules[member].examples(step), hands)
