"""A sweep's cells: every config under every combination of the varied settings."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from absl import flags
from ml_collections import config_flags

from oada_jax import OadaError
from oada_jax.settings import Settings


@dataclass(frozen=True)
class Cell:
    config: Path
    overrides: Mapping[str, str]

    @property
    def flags(self) -> list[str]:
        """For `main.py`."""
        changes = (f"--config.{key}={value}" for key, value in self.overrides.items())
        return [f"--config={self.config}", *changes]

    @cached_property
    def settings(self) -> Settings:
        values, argv = flags.FlagValues(), ["sweep", *self.flags]
        config = config_flags.DEFINE_config_file("config", flag_values=values, sys_argv=argv)
        try:
            values(argv)
            return Settings.from_dict(config.value.to_dict())
        except (flags.Error, AttributeError, KeyError, OSError) as error:
            raise OadaError(f"{' '.join(self.flags)}: {error}") from error

    @property
    def key(self) -> str:
        """Of the settings that are not defaults, so that it survives the addition of others."""
        defaults = Settings().identity()
        own = {
            k: value for k, value in self.settings.identity().items() if value != defaults.get(k)
        }
        return hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()[:8]

    @property
    def changes(self) -> list[str]:
        """The overrides that tell one row of a table from another."""
        repeats = ("data.k", "data.split", "seed")
        return [f"{key}={value}" for key, value in self.overrides.items() if key not in repeats]

    def workdir(self, out: Path) -> Path:
        data = self.settings.data
        return out / f"{self.config.stem}-k{data.k}-split{data.split}-{self.key}"


def make_grid(configs: Sequence[Path], varied: Mapping[str, Sequence[str]]) -> list[Cell]:
    """Checks every cell now, rather than hours in. Cells with equal settings are one."""
    cells: dict[str, Cell] = {}
    for config, values in product(configs, product(*varied.values())):
        cell = Cell(config, dict(zip(varied, values, strict=True)))
        cells.setdefault(cell.key, cell)
    return list(cells.values())
