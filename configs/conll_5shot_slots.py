"""PromptNER with OADA on CoNLL-2003: position and type slots, matched by assignment.

    python main.py --config=configs/conll_5shot_slots.py

docs/schemes.md has the expected scores.
"""

from ml_collections import ConfigDict

from configs import conll_5shot


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.model.update(backbone="FacebookAI/roberta-base", scheme="slots")
    return config
