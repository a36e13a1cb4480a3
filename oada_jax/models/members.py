"""An ensemble's members: the parameters that each has trained, in a file each.

One is in memory at a time, so an ensemble of any size needs the memory of one model.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

from oada_jax.atomic import new_file
from oada_jax.models.params import Params, read_params, write_params


class Members:
    def __init__(self, folder: Path | None = None) -> None:
        """Without a folder, the files last as long as this object."""
        self._folder = folder

    def __len__(self) -> int:
        return len(self.files())

    def __iter__(self) -> Iterator[Params]:
        return map(read_params, self.files())

    def files(self) -> list[Path]:
        return list(takewhile(Path.is_file, map(self._file, count()))) if self._folder else []

    def read(self, number: int) -> Params:
        return read_params(self._file(number))

    def write(self, number: int, params: Params) -> None:
        self._file(number).parent.mkdir(exist_ok=True)
        with new_file(self._file(number)) as draft:
            write_params(draft, params)

    def _file(self, number: int) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="oada-members-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        return self._folder / f"{number}.safetensors"
