"""The CoNLL experiment with T5.

    python main.py --config=configs/conll_5shot_t5.py [--config.model.backbone=google-t5/t5-base]

Flan-T5 loads too, but it was trained on CoNLL-2003, so its scores there are not few-shot.
"""

from ml_collections import ConfigDict

from configs import conll_5shot


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.model.backbone = "google-t5/t5-small"
    config.train.learning_rate = 3e-3
    return config
