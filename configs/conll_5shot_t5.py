"""T5"""

from ml_collections import ConfigDict

from configs import conll_5shot


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.model.backbone = "google-t5/t5-small"
    config.train.learning_rate = 5e-4
    return config
