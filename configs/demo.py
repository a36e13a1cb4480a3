"""bart-base on the model-labelled support tickets that ship with the package: `make demo`.

python main.py --config=configs/demo.py
"""

from ml_collections import ConfigDict

from configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.data.corpus = "demo"
    config.data.k = 0
    config.train.steps = 100
    config.train.checkpoint_every = 0
    return config
