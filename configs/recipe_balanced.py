"""`oada fit --recipe balanced` on a corpus, with names derived from the labels.

    python main.py --config=configs/recipe_balanced.py [--config.data.corpus=mit_movie]

docs/recipes.md has the expected scores.
"""

from ml_collections import ConfigDict

from configs import base
from oada_jax.recipes.presets import recipe_settings


def get_config() -> ConfigDict:
    return base.config_of(recipe_settings("balanced"))
