"""Demo"""

from ml_collections import ConfigDict

from configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.data.corpus = "demo"
    config.data.k = 0
    config.train.steps = 100
    config.train.checkpoint_every = 0
    return config
