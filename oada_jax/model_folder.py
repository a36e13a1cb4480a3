"""A tagger on disk: safetensors, a tokenizer and JSON, with no need of the hub or of pickle."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from oada_jax.atomic import new_folder
from oada_jax.errors import OadaError
from oada_jax.evaluation.terminal import printable
from oada_jax.models import hub
from oada_jax.models.architecture import Architecture
from oada_jax.models.members import Members
from oada_jax.models.params import Params, read_params, write_params
from oada_jax.models.subwords import Subwords
from oada_jax.schemes.registry import SCHEMES
from oada_jax.schemes.scheme import Scheme, Task
from oada_jax.settings import PredictSettings

FORMAT_VERSION = 2
_FILES = ["tagger.json", "tokenizer.json", "weights.safetensors", "members/*"]
_CARD = """\
---
library_name: oada-jax
pipeline_tag: token-classification
---

A named-entity tagger made by oada_jax, from {documents} labelled documents, on this backbone:

    {backbone}

Each label, the words that the model knows it by, and its entities in those documents:

{labels}

```python
from oada_jax import Tagger

Tagger.load("this folder, or its id on the hub").predict("Some text.").entities
```

`oada evaluate` measures its accuracy. The weights can reveal the training text.
"""


class SavedModel(NamedTuple):
    params: Params  # Of an ensemble, those that its members share.
    scheme: Scheme
    predict: PredictSettings
    history: Mapping[str, Any]
    members: Members


def write_model(folder: Path, saved: SavedModel) -> None:
    scheme = saved.scheme
    description = {
        "format_version": FORMAT_VERSION,
        "scheme": scheme.name,
        "members": len(saved.members),
        "task": asdict(scheme.task),
        "predict": asdict(saved.predict),
        "architecture": asdict(scheme.architecture),
        "unknown_token": scheme.subwords.unknown,
        "history": saved.history,
    }
    with new_folder(folder) as draft:
        (draft / "tagger.json").write_text(json.dumps(description, indent=2), encoding="utf-8")
        (draft / "README.md").write_text(_card(saved), encoding="utf-8", errors="replace")
        (draft / "tokenizer.json").write_text(scheme.subwords.tokenizer.to_str(), encoding="utf-8")
        write_params(draft / "weights.safetensors", saved.params)
        for file in saved.members.files():
            (draft / "members").mkdir(exist_ok=True)
            shutil.copyfile(file, draft / "members" / file.name)


def find_model(name: str | Path) -> Path:
    """Only a name such as "owner/model", whose first part is no folder here, goes to the hub."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if isinstance(name, Path) or len(folder.parts) != 2 or folder.parent.exists():
        raise OadaError(f"There is no model folder {name}. `oada fit` makes one.")
    return hub.download(name, _FILES)


def read_model(folder: Path) -> SavedModel:
    try:
        description = json.loads((folder / "tagger.json").read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise OadaError(f"{folder} was saved by a later release. Upgrade oada_jax to open it.")
        tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        shape, members = description["architecture"], Members(folder.resolve() / "members")
        if len(members) != description.get("members", 0):
            raise ValueError(f"it has {len(members)} of its {description['members']} members")
        scheme = SCHEMES[description["scheme"]](
            Task(**description["task"]),
            Subwords(tokenizer, description["unknown_token"]),
            Architecture(**shape | {"opening_tokens": tuple(shape["opening_tokens"])}),
        )
        params, predict = read_params(folder / "weights.safetensors"), description["predict"]
        if description["format_version"] == 1 and "retyper" in params:  # It had one question.
            params["retyper"] = {"is_a": params["retyper"]}
        history = description.get("history", {})
        return SavedModel(params, scheme, PredictSettings(**predict), history, members)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise OadaError(f"{folder} is not a whole model folder: {error}") from error


def _card(saved: SavedModel) -> str:
    """The user's words stand in code blocks, where Markdown leaves them as text."""
    counts = saved.history.get("entities", {})
    rows = (
        f"{label}: {name}, {counts.get(label, '?')}"
        for label, name in saved.scheme.task.names.items()
    )
    return _CARD.format(
        documents=saved.history.get("documents", "some"),
        backbone=printable(saved.history.get("backbone", "unknown")),
        labels="\n".join(f"    {printable(row)}" for row in rows),
    )
