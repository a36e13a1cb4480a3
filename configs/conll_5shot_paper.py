"""OADA on the sentences as they are, without our perturbations.

python main.py --config=configs/conll_5shot_paper.py
"""

from ml_collections import ConfigDict

from configs import conll_5shot


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    for perturbation in config.perturb:
        config.perturb[perturbation] = 0.0
    return config
