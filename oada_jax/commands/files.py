"""The commands on files. Unless an augmenter needs a model, they import no JAX."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from oada_jax.atomic import write_atomically
from oada_jax.data.check import describe
from oada_jax.data.files import located, parse_json, read_lines
from oada_jax.data.jsonl import to_jsonl
from oada_jax.data.reading import read
from oada_jax.data.writers import WRITERS
from oada_jax.document import Document, labels_of
from oada_jax.errors import OadaError
from oada_jax.evaluation.calibration import calibration
from oada_jax.evaluation.scores import Scores
from oada_jax.preprocessing import augmenters
from oada_jax.schemes.labels import label_names
from oada_jax.settings import AUGMENTERS, AugmentSettings


def check(file: Path) -> None:
    write_out(describe(read_some(file)) + "\n")


def convert(file: Path, to: str | None, out: Path | None) -> None:
    require_new(out)
    by_suffix = WRITERS.get(out.suffix[1:].lower(), to_jsonl) if out else to_jsonl
    write_out((WRITERS[to] if to else by_suffix)(read(file)), out)


def augment(
    file: Path,
    methods: str,
    copies: int,
    paraphraser: str,
    seed: int,
    labels: Path | None,
    out: Path | None,
) -> None:
    """The documents and then their variants. `permutation` puts all of those under each order."""
    require_new(out)
    documents, wanted = read_some(file), methods.replace(",", " ").split()
    if not wanted or set(wanted) - {"permutation", *AUGMENTERS}:
        raise OadaError(
            f"--with is {methods!r}. Choose from: permutation, {', '.join(AUGMENTERS)}."
        )
    names = label_names(labels_of(documents), read_names(labels, documents))
    others = ",".join(name for name in wanted if name != "permutation")
    settings = AugmentSettings.sufficient(others, paraphraser, copies)
    if settings.generators:
        from oada_jax.runtime import prepare_process

        prepare_process()
    job = augmenters.Job(names, settings, copies, seed)
    documents += augmenters.draw(augmenters.augment(documents, job), copies, seed)
    write_out(
        to_jsonl(augmenters.permuted(documents, names) if "permutation" in wanted else documents),
        out,
    )


def read_some(file: Path) -> list[Document]:
    if not (documents := read(file)):
        raise OadaError(f"{file} holds no documents.")
    return documents


def read_names(file: Path | None, documents: Sequence[Document]) -> dict[str, str]:
    """The file of `--labels`."""
    if file is None:
        return {}
    with located(file):
        names = parse_json("".join(read_lines(file)))
        if not isinstance(names, dict) or not all(isinstance(n, str) for n in names.values()):
            raise ValueError('expected an object from label to words, such as {"PER": "person"}')
        known = labels_of(documents)
        if (unknown := names.keys() - known) and set(known) - names.keys():
            raise ValueError(
                f"it names {', '.join(sorted(unknown))}, and the labels in the data are "
                f"{', '.join(known)}"
            )
    return names


def scores_report(
    gold: Sequence[Document], predictions: Sequence[Document], scores: Scores, as_json: bool
) -> str:
    calibrated = calibration(gold, predictions)
    if as_json:
        return json.dumps(scores.to_dict() | calibrated._asdict(), indent=2) + "\n"
    return f"{scores.table()}\n\n{calibrated.summary()}\n"


def require_new(out: Path | None) -> None:
    if out and out.exists():
        raise OadaError(f"{out} already exists. Choose another name, or remove it first.")
    if out and not out.parent.is_dir():
        raise OadaError(f"There is no folder {out.parent} to hold {out.name}.")


def write_out(text: str, out: Path | None = None) -> None:
    """In UTF-8, whatever the locale."""
    if out:
        # Excel takes a CSV file for UTF-8 only if it has a byte order mark.
        write_atomically(out, "\ufeff" * (out.suffix.lower() == ".csv") + text)
    else:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.buffer.flush()
