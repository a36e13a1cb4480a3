"""x"""

from ml_collections import ConfigDict

from configs import conll_5shot


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.oada.temperature = 1.0
    return config
