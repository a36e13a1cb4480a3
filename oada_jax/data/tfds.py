"""Any TensorFlow Datasets corpus that has tokens and entity tags, or pairs as PAWS has."""

import importlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

from oada_jax.data.downloads import data_folder
from oada_jax.data.paws import paraphrase_pairs
from oada_jax.data.tokens import from_token_spans, is_tag, spans_of_tags
from oada_jax.document import Document
from oada_jax.errors import OadaError

_SPLITS = {"train": ("train",), "dev": ("dev", "validation"), "test": ("test",)}
_TOKEN_FEATURES = ("tokens", "words")
_TAG_FEATURES = ("ner", "ner_tags", "tags", "labels")  # By name, since chunk tags look the same.


def read_tfds(name: str, part: str) -> list[Document]:
    builder = _builder(name)
    features = builder.info.features
    if "sentence1" in features:
        rows = _examples(builder, name, part)
        return paraphrase_pairs({k: _text(value) for k, value in row.items()} for row in rows)
    tokens = _first_of(_TOKEN_FEATURES, features, f"tfds:{name} has no tokens feature")
    tags = _first_of(_TAG_FEATURES, features, f"tfds:{name} has no entity tags feature")
    tag_names = getattr(features[tags], "names", None)

    documents = []
    for example in _examples(builder, name, part):
        words = [word.decode() for word in example[tokens]]
        named = [tag_names[tag] if tag_names else tag.decode() for tag in example[tags]]
        if len(named) != len(words) or not all(map(is_tag, named)):
            raise OadaError(f"tfds:{name}: {tags!r} is not one tag such as O or B-PER a token.")
        if words:  # A blank line at the end of a source file gives an empty example.
            documents.append(from_token_spans(words, spans_of_tags(named)))
    return documents


def _examples(builder: Any, name: str, part: str) -> Any:
    _prepare(builder, name)
    split = _first_of(_SPLITS[part], builder.info.splits, f"tfds:{name} has no {part} split")
    return builder.as_data_source(split)


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _first_of(wanted: tuple[str, ...], available: Any, problem: str) -> str:
    for name in wanted:
        if name in available:
            return name
    raise OadaError(f"{problem} ({' or '.join(wanted)}). It has: {', '.join(available.keys())}.")


def _builder(name: str) -> Any:
    import tensorflow_datasets as tfds  # Slow to import, and seldom needed.

    importlib.import_module("tensorflow_datasets.text")  # Registers conll2003 and its kin.
    try:
        return tfds.builder(name, data_dir=data_folder() / "tfds", file_format="array_record")
    except ValueError as error:
        raise OadaError(f"tfds:{name}: {str(error).strip().splitlines()[0]}") from error


def _prepare(builder: Any, name: str) -> None:
    import tensorflow_datasets as tfds

    folder = data_folder() / "tfds" / "downloads"
    generate = builder._split_generators
    with tempfile.TemporaryDirectory() as scratch:
        builder._split_generators = lambda dl_manager: generate(
            _Downloads(dl_manager, folder / "manual", Path(scratch))
        )
        try:
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_dir=folder, download_config=config)
        except ImportError as error:
            raise OadaError(
                f"The builder of tfds:{name} needs {error.name}. Install it."
            ) from error


class _Downloads:
    """TFDS's download manager, but it prefers the user's copy and unpacks without TensorFlow."""

    def __init__(self, manager: Any, copies: Path, scratch: Path) -> None:
        self._manager, self._copies, self._scratch = manager, copies, scratch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def download(self, urls: Any) -> Any:
        import tree

        return tree.map_structure(self._file, urls)

    def download_and_extract(self, urls: Any) -> Any:
        import tree

        return tree.map_structure(lambda url: self._unpacked(self._file(url)), urls)

    def _file(self, resource: Any) -> Path:
        from tensorflow_datasets.core.download import DownloadError

        url = getattr(resource, "url", resource)
        copy = self._copies / url.split("?")[0].rsplit("/", 1)[-1]
        if copy.is_file():
            return copy
        try:
            return Path(self._manager.download(resource))
        except (OSError, DownloadError) as error:
            raise OadaError(
                f"A file of this corpus could not be downloaded ({type(error).__name__}).\n"
                f"Get {url}\nand save it as {copy}."
            ) from error

    def _unpacked(self, path: Path) -> Path:
        if not any(path.name.endswith(tuple(ends)) for _, ends, _ in shutil.get_unpack_formats()):
            return Path(self._manager.extract(path))
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        options: Any = {} if path.suffix == ".zip" else {"filter": "data"}
        shutil.unpack_archive(path, folder, **options)
        return folder
