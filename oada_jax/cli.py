"""The `oada` command. Its module in `commands/` is imported late, so that `--help` is at once."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from oada_jax.data.writers import WRITERS
from oada_jax.errors import OadaError, OadaWarning
from oada_jax.evaluation.terminal import printable
from oada_jax.recipes.presets import RECIPES
from oada_jax.settings import AUGMENTERS, SCHEME_NAMES, AugmentSettings, StudentSettings


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="oada", description="Few-shot named-entity recognition.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, about: str, *shared: Callable[[Any], None]) -> Any:
        sub = commands.add_parser(name, help=about, description=about)
        sub.set_defaults(module=module)
        for add_arguments in shared:
            add_arguments(sub.add_argument)
        return sub.add_argument

    command("check", "files", "what was read, per label, and what is wrong with it", _labelled)

    add = command("convert", "files", "write a labelled file in another format", _labelled, _out)
    add("--to", choices=WRITERS, help="default: by the suffix of --out, or jsonl")

    add = command(
        "augment",
        "files",
        "write an augmented dataset",
        _labelled,
        _names,
        _out,
        _paraphraser,
        _seed,
    )
    about = f"joined by commas: permutation, {', '.join(AUGMENTERS)}"
    add("--with", dest="methods", required=True, metavar="NAMES", help=about)
    add("--copies", type=_number(int, 1), default=2, help="of each sentence (default: 2)")

    add = command("fit", "training", "train a tagger", _labelled, _names, _training)
    add("--out", type=Path, required=True, metavar="MODEL", help="a new folder for the tagger")

    add = command("predict", "tagging", "tag text, as JSON Lines", _model, _texts, _threshold)
    add("--out", type=Path, help="default: standard output. An interrupted file is continued")

    add = command("evaluate", "tagging", "score a tagger", _model, _labelled, _threshold, _json)
    add("--report", type=Path, metavar="FILE.html", help="write a page of entities and errors")

    about = "the F1 to expect when there is no test set"
    add = command("crossval", "training", about, _labelled, _names, _training, _json)
    add("--folds", type=_number(int, 2), default=5, help="default: 5")

    add = command("suggest", "tagging", "the texts to label next", _model, _texts, _out)
    add("-n", dest="count", type=_number(int, 1), default=30, help="how many (default: 30)")

    add = command("export", "tagging", "write a tagger as a Hugging Face model", _model)
    add("--out", type=Path, required=True, metavar="FOLDER", help="a new folder")
    return parser


def _labelled(add: Any) -> None:
    add("file", type=Path, metavar="FILE", help="labelled documents, in any known format")


def _texts(add: Any) -> None:
    add("file", type=Path, metavar="FILE", help="lines, JSON or CSV; - for standard input")
    add("--column", metavar="NAME", help="the column or field that holds the text")


def _model(add: Any) -> None:
    add("model", metavar="MODEL", help="a folder from `oada fit`, or a Hugging Face id")


def _names(add: Any) -> None:
    add("--labels", type=Path, metavar="FILE", help='plain words for labels: {"PER": "person"}')


def _training(add: Any) -> None:
    add("--recipe", choices=RECIPES, default="balanced", help="default: %(default)s")
    add("--unlabelled", type=Path, metavar="FILE", help="text to teach a small, fast student on")
    add("--column", metavar="NAME", help="the column or field that holds the unlabelled text")
    about = f"fewer are faster, and less accurate (default: {StudentSettings.layers})"
    add("--student-layers", type=_number(int, 1), metavar="N", help=about)
    add("--backbone", help="a BERT, RoBERTa, BART or T5 (default: a RoBERTa, by language)")
    add("--scheme", choices=SCHEME_NAMES, help="default: spans, or text with BART or T5")
    add("--steps", type=_number(int, 1), help="default: grows with the file")
    add("--augment", default="", metavar="NAMES", help=f"any of: {','.join(AUGMENTERS)}")
    add("--members", type=_number(int, 1), help="models that vote (default: by the recipe)")
    _paraphraser(add)
    _seed(add)


def _paraphraser(add: Any) -> None:
    add("--paraphraser", default=AugmentSettings.paraphraser, help="default: %(default)s")


def _seed(add: Any) -> None:
    add("--seed", type=_number(int, 0), default=0)


def _threshold(add: Any) -> None:
    about = "the lowest score to keep (default: the model's own, which a recipe sets to 0.3)"
    add("--threshold", type=_number(float, 0, 1), help=about)


def _json(add: Any) -> None:
    add("--json", dest="as_json", action="store_true", help="print JSON instead of a table")


def _out(add: Any) -> None:
    add("--out", type=Path, help="a new file (default: standard output)")


def _number(kind: type, least: int, most: float = float("inf")) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not least <= (value := kind(text)) <= most:
            wanted = f"from {least} to {most}" if most < float("inf") else f"at least {least}"
            raise argparse.ArgumentTypeError(f"must be {wanted}")
        return value

    return number


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(make_parser().parse_args(argv))
    with warnings.catch_warnings():
        warnings.simplefilter("always", OadaWarning)
        warnings.showwarning = lambda message, *_: _tell(f"note: {message}")
        try:
            module = import_module(f"oada_jax.commands.{arguments.pop('module')}")
            getattr(module, arguments.pop("command"))(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:  # As under `| head`. Python would complain again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (OadaError, OSError) as error:
            _tell(f"error: {error}")
            return 1
        except KeyboardInterrupt:
            _tell("interrupted")
            return 130
    return 0


def _tell(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
