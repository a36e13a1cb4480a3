"""bart-base with OADA on MIT-Movie: short queries, 12 labels.

python main.py --config=configs/mit_movie_5shot.py
"""

from ml_collections import ConfigDict

from configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.data.corpus = "mit_movie"
    return config
