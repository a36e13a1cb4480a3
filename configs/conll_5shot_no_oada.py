"""The control: left to right only, with the same steps and perturbations.

python main.py --config=configs/conll_5shot_no_oada.py
"""

from ml_collections import ConfigDict

from configs import conll_5shot


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.oada.augmentation = False
    config.oada.instructions = False
    config.oada.xe = False
    return config
