"""The paper's Table 2: BART-NER with OADA on a tenth of CoNLL-2003, without our perturbations.

    python main.py --config=configs/conll_10percent.py [--config.augment.methods=entda]

`--config.oada.augmentation=False` gives the rows without OADA. docs/augmentation.md has the scores.
"""

from ml_collections import ConfigDict

from configs import conll_5shot_paper


def get_config() -> ConfigDict:
    config = conll_5shot_paper.get_config()
    config.data.update(k=0, share=0.1)
    config.model.scheme = "pointer"
    config.train.epochs = 4
    config.oada.assignment = "hungarian"  # `exact` is slow on sentences with many entities.
    config.augment.samples = 10
    return config
