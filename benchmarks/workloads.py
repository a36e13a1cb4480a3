"""What is timed: a config, and its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from oada_jax.data.corpora import find_corpus
from oada_jax.document import Document
from oada_jax.settings import Settings


@dataclass(frozen=True)
class Workload:
    config: str
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def but(self, overrides: Mapping[str, Any]) -> "Workload":
        return Workload(self.config, {**self.overrides, **overrides})

    @property
    def settings(self) -> Settings:
        config = import_module(f"configs.{self.config}").get_config()
        config.update_from_flattened_dict(self.overrides)
        return Settings.from_dict(config.to_dict())

    @property
    def flags(self) -> list[str]:
        """For `main.py`."""
        overrides = (f"--config.{key}={value}" for key, value in self.overrides.items())
        return [f"--config=configs/{self.config}.py", *overrides]

    def shots(self) -> list[Document]:
        return find_corpus(self.settings.data.corpus).training_set(self.settings.data)

    def gold(self) -> list[Document]:
        return find_corpus(self.settings.data.corpus).evaluation_set(self.settings.data)
