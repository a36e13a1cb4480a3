"""Files from the Hugging Face hub, through its cache."""

from pathlib import Path

import huggingface_hub
from huggingface_hub.utils.tqdm import tqdm

from oada_jax.errors import OadaError


class _LateBar(tqdm):
    """Shows only once it has waited, so that files in the cache bring no bar."""

    def __init__(self, *args: object, **options: object) -> None:
        super().__init__(*args, **options | {"delay": 1.0})


def download(name: str, patterns: list[str]) -> Path:
    try:
        folder = huggingface_hub.snapshot_download(
            name, allow_patterns=patterns, tqdm_class=_LateBar
        )
        return Path(folder)
    except (OSError, ValueError) as error:
        raise OadaError(
            f"{name!r} is not a folder, and could not be downloaded from the Hugging Face hub: "
            f"{str(error).splitlines()[0]}"
        ) from error
