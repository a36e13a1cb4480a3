import functools
import os
from pathlib import Path

import jax
import pytest

from oada_jax import read
from oada_jax.data.downloads import data_folder
from tests.programs import Programs
from tests.tiny import save_tiny_backbone

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
# On a GPU, float32 matmuls would otherwise be rounded, and miss the oracles.
jax.config.update("jax_default_matmul_precision", "highest")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From a kind in `tiny.py` to the folder of a random backbone with a real tokenizer."""
    return functools.cache(lambda kind: save_tiny_backbone(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def programs(tiny, tmp_path_factory):
    return Programs(tiny, tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def awkward():
    return read(Path(__file__).parent / "fixtures" / "awkward.jsonl")


@pytest.fixture(scope="session")
def corpora():
    """`OADA_DATA`, if it holds the real corpora. Tests never download them."""
    needed = ("conll2003/fewshot/entlm", "mit_movie", "genia/layouts")
    if not all((data_folder() / name).is_dir() for name in needed):
        pytest.skip(f"OADA_DATA does not point at a folder with {', '.join(needed)}")
    return data_folder()


@pytest.fixture(scope="module", autouse=True)
def release_compilations():
    """Each holds memory maps, and Linux allows a process only so many."""
    yield
    jax.clear_caches()
