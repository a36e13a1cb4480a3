"""Files from the Hugging Face hub, through its cache."""

from pathlib import Path

import huggingface_hub

from oada_jax.errors import OadaError


def download(name: str, patterns: list[str]) -> Path:
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        raise OadaError(
            f"{name!r} is not a folder, and could not be downloaded from the Hugging Face hub: "
            f"{str(error).splitlines()[0]}"
        ) from error
