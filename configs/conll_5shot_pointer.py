"""BART-NER with OADA on CoNLL-2003: the decoder points at source positions, then a type.

    python main.py --config=configs/conll_5shot_pointer.py

docs/schemes.md has the expected scores.
"""

from ml_collections import ConfigDict

from configs import conll_5shot


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.model.scheme = "pointer"
    return config
