"""The paraphrase paper's FSx2+Ens on SNIPS: five BERT taggers with its Appendix A's settings.

    python main.py --config=configs/snips_paraphrase.py [--config.augment.copies=1]

`augment.copies=0` is FS, and `augment.filter=False` labels paraphrases as the paper does.
docs/augmentation.md has the scores.
"""

from ml_collections import ConfigDict

from configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.data.update(corpus="snips_subset", k=10)
    config.model.update(backbone="google-bert/bert-base-uncased", scheme="tags")
    config.augment.update(methods="paraphrase", copies=2)
    config.perturb.update(crop=0.0, erase=0.0, join=0.0, swap=0.0)
    config.train.update(rank=0, learning_rate=5e-5, epochs=50, batch_size=32, members=5)
    config.predict.voting = "word"
    return config
