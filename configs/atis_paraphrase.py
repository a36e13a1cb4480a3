"""`snips_paraphrase.py` on ATIS.

python main.py --config=configs/atis_paraphrase.py
"""

from ml_collections import ConfigDict

from configs import snips_paraphrase


def get_config() -> ConfigDict:
    config = snips_paraphrase.get_config()
    config.data.corpus = "atis_subset"
    return config
