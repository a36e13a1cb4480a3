"""A paraphraser for two cores: adapters on t5-small, one pass over 6,975 PAWS pairs.

python main.py --config=configs/paws_paraphraser_small.py --workdir=workdirs/paraphraser
"""

from ml_collections import ConfigDict

from configs import paws_paraphraser


def get_config() -> ConfigDict:
    config = paws_paraphraser.get_config()
    config.data.corpus = "paws_small"
    config.model.backbone = "google-t5/t5-small"
    config.train.update(rank=16, learning_rate=2e-3, epochs=1, batch_size=16, accumulation=1)
    return config
