"""bart-base with OADA on your own copy of ACE-2005.

    python main.py --config=configs/ace2005_5shot.py

docs/data.md says where to put the files.
"""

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
