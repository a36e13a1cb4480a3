"""OADA-XE at temperature 1: the likelihood of the set of entities.

    python main.py --config=configs/conll_5shot_soft.py

Every ordering with weight is backpropagated, so it is slower than temperature 0.
"""

from ml_collections import ConfigDict

from configs import conll_5shot


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.oada.temperature = 1.0
    return config
