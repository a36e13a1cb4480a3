"""Trains a tagger from a config, and scores it.

python main.py --config=configs/conll_5shot.py [--workdir=DIR] [--config.data.split=2]
"""

import sys
from pathlib import Path

from absl import app, flags, logging
from ml_collections import config_flags

from oada_jax import OadaError, experiment, runtime
from oada_jax.settings import Settings
from oada_jax.workdir import default_workdir

CONFIG = config_flags.DEFINE_config_file("config", None, "A file from configs/.")
WORKDIR = flags.DEFINE_string("workdir", None, "Default: a folder in workdirs/ for this config.")
flags.mark_flag_as_required("config")


def parse_flags(argv: list[str]) -> list[str]:
    try:
        return app.parse_flags_with_usage(argv)
    except (AttributeError, KeyError, OSError) as error:  # How a wrong key or file is reported.
        sys.exit(f"error: {error}")


def main(argv: list[str]) -> None:
    if argv[1:]:
        sys.exit(f"error: unexpected arguments: {' '.join(argv[1:])}")
    if not flags.FLAGS["verbosity"].present:
        logging.set_verbosity(logging.WARNING)  # orbax logs pages at INFO.
    runtime.prepare_process()
    try:
        settings = Settings.from_dict(CONFIG.value.to_dict())
        name = Path(config_flags.get_config_filename(flags.FLAGS["config"])).stem
        workdir = Path(WORKDIR.value) if WORKDIR.value else default_workdir(name, settings)
        print(experiment.run(settings, workdir).summary())
    except OadaError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    app.run(main, flags_parser=parse_flags)
