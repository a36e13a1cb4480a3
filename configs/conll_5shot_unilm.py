"""RoBERTa with OADA on CoNLL-2003, as a sequence-to-sequence model under a UniLM mask.

    python main.py --config=configs/conll_5shot_unilm.py

The paper's is BERT: add `--config.model.backbone=google-bert/bert-base-cased`.
docs/schemes.md has the expected scores.
"""

from ml_collections import ConfigDict

from configs import conll_5shot
from oada_jax.recipes.presets import SUITING_SCHEME


def get_config() -> ConfigDict:
    config = conll_5shot.get_config()
    config.model.update(backbone="FacebookAI/roberta-base", scheme="unilm")
    config.update_from_flattened_dict(SUITING_SCHEME["unilm"])
    return config
