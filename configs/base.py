"""The defaults that every config starts from. `oada_jax/settings.py` explains each key."""

from dataclasses import asdict

from ml_collections import ConfigDict, config_dict

from oada_jax.settings import Settings

_UNSET = {
    "train.steps": int,
    "train.epochs": int,
    "train.learning_rate": float,
    "oada.permutations": int,
    "oada.tau": float,
}


def get_config() -> ConfigDict:
    return config_of(Settings())


def config_of(settings: Settings) -> ConfigDict:
    config = ConfigDict(asdict(settings))
    # These default to values that depend on others. A bare None could not be overridden.
    for key, kind in _UNSET.items():
        section, name = key.split(".")
        if config[section][name] is None:
            config[section][name] = config_dict.placeholder(kind)
    return config
