"""bart-base with OADA on CoNLL-2003.

    python main.py --config=configs/conll_5shot.py [--config.data.k=10] [--config.data.split=2]

docs/results.md has the expected scores, and docs/performance.md the time.
"""

from ml_collections import ConfigDict

from configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.data.corpus = "conll2003"
    config.model.label_names = {
        "PER": "person",
        "LOC": "location",
        "ORG": "organization",
        "MISC": "nationality",
    }
    return config
