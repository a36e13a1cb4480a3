"""x"""

from ml_collections import ConfigDict

from configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.data.corpus = "ace2005"
    config.model.label_names = {
        "PER": "person",
        "ORG": "organization",
        "GPE": "government",
        "LOC": "location",
        "FAC": "facility",
        "VEH": "vehicle",
        "WEA": "weapon",
    }
    return config
