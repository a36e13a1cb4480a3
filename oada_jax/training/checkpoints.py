"""The latest training state, kept by orbax."""

from pathlib import Path
from typing import Self

import jax
import orbax.checkpoint.experimental.v1 as ocp

from oada_jax.training.step import TrainState


class Checkpoints:
    """A context manager: saves run in the background, and leaving waits for the last."""

    def __init__(self, folder: Path) -> None:
        context = ocp.Context()
        context.array.saving.use_compression = False  # Weights barely compress.
        self._checkpointer = ocp.training.Checkpointer(
            folder.resolve(),
            context=context,
            preservation_policy=ocp.training.preservation_policies.LatestN(1),
            cleanup_tmp_directories=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._checkpointer.close()

    def restore(self, fresh: TrainState) -> TrainState:
        """The saved state, placed like `fresh`, which it consumes; or `fresh` if there is none."""
        if self._checkpointer.latest is None:
            return fresh
        like = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), fresh
        )
        jax.tree.map(lambda x: x.delete(), fresh)
        return self._checkpointer.load(abstract_state=like)

    def save(self, state: TrainState) -> None:
        self._checkpointer.save_async(int(state.step), state, force=True)
