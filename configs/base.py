"""The defaults that every config starts from. `oada_jax/settings.py` explains each key."""

from dataclasses import asdict

from ml_collections import ConfigDict, config_dict

from oada_jax.settings import Settings


def get_config() -> ConfigDict:
    config = ConfigDict(asdict(Settings()))
    # These default to values that depend on others. A bare None could not be overridden.
    config.train.steps = config_dict.placeholder(int)
    config.train.epochs = config_dict.placeholder(int)
    config.train.learning_rate = config_dict.placeholder(float)
    config.oada.permutations = config_dict.placeholder(int)
    config.oada.tau = config_dict.placeholder(float)
    return config
