"""Progress bars, on the leader's standard error."""

from tqdm.auto import tqdm

from oada_jax.cluster import is_leader

_COUNTED = "{desc}: {n:.0f} texts [{elapsed}, {rate_fmt}]"
_MEASURED = "{l_bar}{bar}| {n:.0f}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}]"


def step_bar(done: int, total: int) -> tqdm:
    return tqdm(desc="train", unit="step", initial=done, total=total, disable=not is_leader())


class TextBar(tqdm):
    """Counts texts, in fractions while a batch is under way. Its `total` may be set later."""

    def __init__(self, total: int | None = None, title: str = "predict") -> None:
        super().__init__(
            desc=title,
            unit="text",
            total=total,
            smoothing=0,
            mininterval=0.5,
            disable=not is_leader(),
        )

    @property
    def format_dict(self) -> dict[str, object]:
        about = super().format_dict
        done = min(about["n"], self.total) if self.total else about["n"]
        return about | {"n": done, "bar_format": _MEASURED if self.total else _COUNTED}
