"""An ensemble's members: the parameters that each has trained, in a file each.

One is in memory at a time, so an ensemble of any size needs the memory of one model.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from oada_jax.atomic import new_file
from oada_jax.models.params import Params, read_params, write_params


class Members:
    def __init__(self, folder: Path | None = None) -> None:
        """Without a folder, the files last as long as this object."""
        self._folder = folder
        # Counted once, so that a file that goes missing is an error and not a smaller ensemble.
        self._count = next(n for n in count() if not (folder and self._file(n).is_file()))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Params]:
        return map(read_params, self.files())

    def files(self) -> list[Path]:
        return [self._file(number) for number in range(self._count)]

    def read(self, number: int) -> Params:
        return read_params(self._file(number))

    def write(self, number: int, params: Params) -> None:
        self._file(number).parent.mkdir(exist_ok=True)
        with new_file(self._file(number)) as draft:
            write_params(draft, params)
        self._count = max(self._count, number + 1)

    def _file(self, number: int) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="oada-members-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        return self._folder / f"{number}.safetensors"
