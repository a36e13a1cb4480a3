"""Progress bars, on standard error."""

from tqdm.auto import tqdm

_COUNTED = "{desc}: {n:.0f} texts [{elapsed}, {rate_fmt}]"
_MEASURED = "{l_bar}{bar}| {n:.0f}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}]"


class TextBar(tqdm):
    """Counts texts, in fractions while a batch is under way. Its `total` may be set later."""

    def __init__(self, total: int | None = None) -> None:
        super().__init__(desc="predict", unit="text", total=total, smoothing=0, mininterval=0.5)

    @property
    def format_dict(self) -> dict[str, object]:
        about = super().format_dict
        done = min(about["n"], self.total) if self.total else about["n"]
        return about | {"n": done, "bar_format": _MEASURED if self.total else _COUNTED}
