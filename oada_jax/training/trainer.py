"""A run's state and its compiled step."""

from collections.abc import Callable, Sequence
from typing import Any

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


class Trainer:
    """Trains a member for each schedule, in turn, each for `steps` and all in one compilation.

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
        self._criterion = criterion.fitting(
            hand for step in range(self.total_steps) for hand in self._hands(step)
        )
        self._step, self._new_head = make_step(self._criterion, settings), new_head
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

    def resume(self, state: TrainState) -> None:
        self.state, self.done = devices.replicate(state), int(state.step)

    def update(self, stop: int = 0) -> dict[str, Any]:
        """Takes the next step and gives its metrics. Their `stop` is the highest of any process."""
        if self.done and self.done % self.steps == 0:
            self.resume(self._start_of(self.done // self.steps))
        batches = self._prepared.get(self.done) or self._batches(self.done)
        share = Share(batches, np.full(devices.local_count(), stop, np.int32))  # type: ignore[arg-type]
        self.state, metrics = self._step(self.state, self._constants, share)
        self.done += 1
        if self.done < self.total_steps:
            self._prepared = {self.done: self._batches(self.done)}  # Made while the devices work.
        return {name: value.item() for name, value in jax.device_get(metrics).items()}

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
                devices.stack([self._criterion.batch(hand) for hand in own])
                for own in devices.local_part(by_device)
            ]
        )

    def _hands(self, step: int) -> list[list[Example]]:
        member, step = divmod(step, self.steps)
        hands = devices.count() * self.settings.train.accumulation
        return deal(self.schedules[member].examples(step), hands)
