"""A tagger as a Hugging Face folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict
from safetensors.numpy import save_file

from oada_jax.atomic import new_folder
from oada_jax.models import bart, t5
from oada_jax.models.params import Params
from oada_jax.models.pretrained import checkpoint_name
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, instruction
from oada_jax.schemes.passages import WINDOW_TOKENS
from oada_jax.schemes.text import TextScheme
from oada_jax.settings import PredictSettings

_README = """\
---
library_name: transformers
tags: [named-entity-recognition, oada-jax]
---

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


def write_hugging_face(
    folder: Path, params: Params, scheme: TextScheme, settings: PredictSettings
) -> None:
    shape, tokenizer = scheme.architecture, scheme.subwords.tokenizer
    family = bart if shape.absolute_positions else t5
    tensors = dict(
        family.stored(checkpoint_name(family, path), np.asarray(tensor), shape)
        for path, tensor in flatten_dict(params, sep="/").items()
    )
    special: dict[str, Any] = {"eos": shape.end_token, "pad": tokenizer.token_to_id("<pad>")}
    special["bos"] = (*shape.opening_tokens, shape.decoder_start_token)[0]
    token_ids = {f"{role}_token_id": token for role, token in special.items()}
    token_ids["decoder_start_token_id"] = shape.decoder_start_token
    documents = {
        "config": family.config(shape) | token_ids,
        "generation_config": {
            **token_ids,
            "max_new_tokens": 2 * WINDOW_TOKENS,
            "sequence_bias": [[[shape.end_token], -float(settings.end_penalty)]],
        },
        "tokenizer_config": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "unk_token": tokenizer.id_to_token(scheme.subwords.unknown),
            **{f"{role}_token": tokenizer.id_to_token(token) for role, token in special.items()},
        },
        "labels": scheme.names,
    }
    prefix = instruction(LEFT_TO_RIGHT, scheme.names) * scheme.task.instructions + " "
    readme = _README.format(window=scheme.task.window, prefix=prefix, own_tokens=scheme.own_tokens)
    with new_folder(folder) as draft:
        for name, content in documents.items():
            (draft / f"{name}.json").write_text(json.dumps(content, indent=2), encoding="utf-8")
        (draft / "README.md").write_text(readme, encoding="utf-8")
        tokenizer.save(str(draft / "tokenizer.json"))
        save_file(tensors, draft / "model.safetensors", metadata={"format": "pt"})
