"""In-context learning on MIT-Movie: Flan-T5 reads the shots under several orders, untrained.

    python main.py --config=configs/mit_movie_icl.py [--config.oada.augmentation=False]

With `--config.icl.endpoint=URL --config.model.backbone=NAME`, a server of yours reads them instead.
docs/in-context.md has the scores.
"""

from ml_collections import ConfigDict

from configs import mit_movie_5shot


def get_config() -> ConfigDict:
    config = mit_movie_5shot.get_config()
    config.data.update(k=1, evaluate_size=100)
    config.model.update(backbone="google/flan-t5-base", scheme="icl")
    config.predict.end_penalty = 0.0
    return config
