"""What the training loop needs to know of a loss."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self

from jaxtyping import Array, Float

from oada_jax.models.dropout import Dropout
from oada_jax.models.network import Network
from oada_jax.models.params import Params

type Metrics = dict[str, Array]


class Example(Protocol):
    """Its lengths decide which batch it goes to."""

    @property
    def source(self) -> Sequence[int]: ...

    @property
    def target(self) -> Sequence[int]: ...


class Turn(NamedTuple):
    """One batch's part in an update."""

    frozen: Params  # The parameters that get no gradient.
    tau: Float[Array, ""]
    scale: Float[Array, ""]  # Of the summed loss: one over the target tokens of the whole update.
    dropout: Dropout


class Criterion(Protocol):
    @property
    def model(self) -> Network: ...

    def fitting(self, batches: Iterable[Sequence[Any]]) -> Self:
        """The same loss, with one shape for all these batches."""

    def batch(self, examples: Sequence[Any]) -> Any:
        """Arrays of that shape, among them `target_lengths`."""

    def tau(self, step: Array, steps: Array) -> Float[Array, ""]:
        """The weight of OADA-XE."""

    def metrics_and_gradient(
        self, params: Params, batch: Any, turn: Turn
    ) -> tuple[Metrics, Params]:
        """Both add up over an update's batches. The metrics include `loss`."""
