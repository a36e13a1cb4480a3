"""CoNLL"""

from ml_collections import ConfigDict

from configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.data.corpus = "conll2003"
    config.model.label_names = {
        "PER": "person",
        "LOC": "location",
        "ORG": "organization",
        "MISC": "nationality",
    }
    return config
