"""PromptNER with OADA on CoNLL-2003: position and type slots, matched by assignment.

    python main.py --config=configs/conll_5shot_slots.py

docs/schemes.md has the expected scores.
"""

from ml_collections import ConfigDict

from configs import conll_5shot
from oada_jax.recipes.presets import SUITING_SCHEME


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.model.update(backbone="FacebookAI/roberta-base", scheme="slots")
    config.update_from_flattened_dict(SUITING_SCHEME["slots"])
    return config
