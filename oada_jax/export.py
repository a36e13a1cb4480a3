"""A tagger or a paraphraser as a Hugging Face folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict

from oada_jax.atomic import new_folder
from oada_jax.errors import OadaError
from oada_jax.models import bart, bert, t5
from oada_jax.models.adapters import fold_adapters
from oada_jax.models.architecture import Architecture
from oada_jax.models.params import Params, split, write_params
from oada_jax.models.pretrained import checkpoint_name
from oada_jax.models.subwords import Subwords
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, instruction
from oada_jax.schemes.passages import WINDOW_TOKENS
from oada_jax.schemes.scheme import Scheme
from oada_jax.schemes.spans import SpanScheme
from oada_jax.schemes.tags import TagScheme, tag_names
from oada_jax.schemes.text import TextScheme
from oada_jax.settings import PredictSettings

_FRONT_MATTER = "---\nlibrary_name: transformers\ntags: [oada-jax]\n---\n\n"
_TEXT_README = """\
A named-entity tagger exported by oada_jax. For a `text` of up to {window} tokens it writes
"MENTION is a NAME." for each entity. Each "again" after a mention passes over one earlier
occurrence of it. `labels.json` gives each label's name.

Training's softmax covered only the text's tokens and those of that wording, so allow no others:

```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForSeq2SeqLM.from_pretrained(folder)
inputs = tokenizer({prefix!r} + text, return_tensors="pt")
allowed = inputs.input_ids[0].tolist() + {own_tokens}
output = model.generate(**inputs, prefix_allowed_tokens_fn=lambda *_: allowed)
answer = tokenizer.decode(output[0], skip_special_tokens=True)
```
"""
_TAGS_README = """\
A named-entity tagger exported by oada_jax. It gives a BIO tag to the first token of each word. The
tags of other tokens were not trained, and mean nothing.

```python
from transformers import AutoModelForTokenClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForTokenClassification.from_pretrained(folder)
inputs = tokenizer([" " + word for word in words], is_split_into_words=True, return_tensors="pt")
best = model(**inputs).logits[0].argmax(-1).tolist()
firsts = [inputs.word_ids().index(number) for number in range(len(words))]
tags = [model.config.id2label[best[first]] for first in firsts]
```
"""
_SPANS_NOTE = """
The tags are IOB1: `B-` only parts two entities of one label. oada_jax also decodes them by Viterbi
and, except in a student, retypes doubtful entities, so its answers are more accurate than these.
"""


def export_tagger(folder: Path, params: Params, scheme: Scheme, settings: PredictSettings) -> None:
    shape = scheme.architecture
    documents: dict[str, Any]
    if isinstance(scheme, TagScheme | SpanScheme) and not scheme.task.nested:
        readme = _TAGS_README + _SPANS_NOTE * isinstance(scheme, SpanScheme)
        documents = {"config": {"id2label": dict(enumerate(tag_names(scheme.labels)))}}
        params = fold_adapters(split(params, "^(retyper|words|vocabulary/output)")[1])
    elif type(scheme) is not TextScheme:
        kind = f"nested {scheme.name}" if isinstance(scheme, SpanScheme) else scheme.name
        raise OadaError(f"transformers has no model for {kind}, so this one cannot be exported.")
    else:
        prefix = instruction(LEFT_TO_RIGHT, scheme.names) * scheme.task.instructions + " "
        readme = _TEXT_README.format(
            window=scheme.task.window, prefix=prefix, own_tokens=scheme.own_tokens
        )
        end_bias = [[[shape.end_token], -float(settings.end_penalty)]]
        documents = {"labels": scheme.names, "generation_config": {"sequence_bias": end_bias}}
    write_hugging_face(folder, shape, params, scheme.subwords, readme, documents)


def write_hugging_face(
    folder: Path,
    shape: Architecture,
    params: Params,
    subwords: Subwords,
    readme: str,
    additions: dict[str, Any],
) -> None:
    """`additions` has further content for JSON files, by their names."""
    family = bert if not shape.decoder_layers else bart if shape.absolute_positions else t5
    tensors = dict(
        family.stored(checkpoint_name(family, path), np.asarray(tensor), shape)
        for path, tensor in flatten_dict(params, sep="/").items()
    )
    tokenizer = subwords.tokenizer
    pads = (tokenizer.token_to_id(name) for name in ("<pad>", "[PAD]"))
    special = {"eos": shape.end_token, "pad": next(pad for pad in pads if pad is not None)}
    special["bos"] = (*shape.opening_tokens, shape.decoder_start_token)[0]
    token_ids = {f"{role}_token_id": token for role, token in special.items()}
    documents: dict[str, Any] = {}
    if shape.decoder_layers:
        token_ids["decoder_start_token_id"] = shape.decoder_start_token
        documents["generation_config"] = {**token_ids, "max_new_tokens": 2 * WINDOW_TOKENS}
    documents["config"] = family.config(shape) | token_ids
    documents["tokenizer_config"] = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "unk_token": tokenizer.id_to_token(subwords.unknown),
        **{f"{role}_token": tokenizer.id_to_token(token) for role, token in special.items()},
    }
    with new_folder(folder) as draft:
        for name in documents | additions:
            content = documents.get(name, {}) | additions.get(name, {})
            (draft / f"{name}.json").write_text(json.dumps(content, indent=2), encoding="utf-8")
        (draft / "README.md").write_text(_FRONT_MATTER + readme, encoding="utf-8")
        (draft / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
        write_params(draft / "model.safetensors", tensors, format="pt")
