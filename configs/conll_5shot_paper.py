"""OADA on the sentences as they are, without our perturbations.

python main.py --config=configs/conll_5shot_paper.py
"""

from ml_collections import ConfigDict

from configs import conll_5shot


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.perturb.update(crop=0.0, erase=0.0, join=0.0, swap=0.0)
    return config
