"""The paraphrase paper's paraphraser: t5-base on PAWS-Wiki, with its Appendix A's settings.

    python main.py --config=configs/paws_paraphraser.py --workdir=workdirs/paraphraser

Then use `--config.augment.paraphraser=workdirs/paraphraser/model`. It wants a GPU:
`paws_paraphraser_small.py` suits two cores.
"""

from ml_collections import ConfigDict

from configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.seed = 42
    config.data.update(corpus="paws", k=0, evaluate_on="dev", evaluate_size=100)
    config.model.update(backbone="google-t5/t5-base", scheme="paraphrase")
    config.train.update(rank=0, learning_rate=3e-4, weight_decay=0.1, warmup=0.0, epochs=2)
    config.train.update(batch_size=6 * 16, accumulation=16)
    return config
