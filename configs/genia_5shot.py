"""bart-base with OADA on GENIA: long sentences, nested entities.

python main.py --config=configs/genia_5shot.py
"""

from ml_collections import ConfigDict

from configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.data.corpus = "genia"
    return config
