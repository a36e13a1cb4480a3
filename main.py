"""Trains a tagger from a config, and scores it.

python main.py --config=configs/conll_5shot.py [--workdir=DIR] [--config.data.split=2]
"""

import signal
import sys
from pathlib import Path
from threading import Timer
from typing import NoReturn

import jax
from absl import app, flags, logging
from ml_collections import config_flags

from oada_jax import OadaError, cluster, experiment, runtime
from oada_jax.settings import Settings
from oada_jax.stopping import Stopped, stop_at_once
from oada_jax.workdir import default_workdir

CONFIG = config_flags.DEFINE_config_file("config", None, "A file from configs/.")
WORKDIR = flags.DEFINE_string(
    "workdir", None, "A folder or gs://BUCKET/PATH. Default: a folder in workdirs/ for this config."
)


def parse_flags(argv: list[str]) -> list[str]:
    try:
        return flags.FLAGS(argv)
    except (flags.Error, AttributeError, KeyError, OSError) as error:  # A wrong key or file.
        raise OadaError(str(error)) from error


def main(argv: list[str]) -> None:
    if not flags.FLAGS["config"].present:
        raise OadaError("Name a config, as in --config=configs/conll_5shot.py")
    if argv[1:]:
        raise OadaError(f"unexpected arguments: {' '.join(argv[1:])}")
    if not flags.FLAGS["verbosity"].present:
        logging.set_verbosity(logging.WARNING)  # orbax logs pages at INFO.
    settings = Settings.from_dict(CONFIG.value.to_dict())
    name = Path(config_flags.get_config_filename(flags.FLAGS["config"])).stem
    summary = experiment.run(settings, WORKDIR.value or default_workdir(name, settings))
    if cluster.is_leader():
        print(summary)


def leave(message: str, code: int) -> NoReturn:
    """The leader speaks for all. Another process speaks only if the leader does not leave too."""
    if cluster.is_leader():
        print(message, file=sys.stderr)
    else:
        alone = Timer(
            10, print, [f"process {jax.process_index()}: {message}"], {"file": sys.stderr}
        )
        alone.daemon = True
        alone.start()
    sys.exit(code)


if __name__ == "__main__":
    try:
        runtime.prepare_process()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop_at_once)
        cluster.join()
        app.run(main, flags_parser=parse_flags)
    except (OadaError, OSError) as error:
        leave(f"error: {error}", 1)
    except Stopped as stopped:
        leave(str(stopped), stopped.exit_code)
