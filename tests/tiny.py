"""Tiny random backbones, made by PyTorch so that it can serve as their oracle."""

import re

import numpy as np
import torch
import transformers as hf
from flax.traverse_util import flatten_dict

from oada_jax.document import Document, Entity
from oada_jax.models.pretrained import FAMILIES, checkpoint_name, fetch
from oada_jax.recipes.task import make_task
from oada_jax.schemes.text import TextScheme
from oada_jax.settings import Settings

torch.set_num_threads(1)  # Its threads spin, and starve the tests that run beside it.

KINDS = ("bart", "t5", "flan")
ENCODERS = ("bert", "roberta")
UNPERTURBED = {"perturb": {"crop": 0.0, "erase": 0.0, "join": 0.0, "swap": 0.0}}


def save_tiny_backbone(kind, folder):
    if kind in ENCODERS:
        return save_tiny_encoder(kind, folder)
    torch.manual_seed(0)
    tokenizer = hf.AutoTokenizer.from_pretrained(
        fetch("facebook/bart-base" if kind == "bart" else "google-t5/t5-small")
    )
    if kind == "bart":
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 48}
        both = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
        config = hf.BartConfig(vocab_size=len(tokenizer), d_model=32, scale_embedding=True, **both)
        model = hf.BartForConditionalGeneration(config)
        model.final_logits_bias.normal_(0, 0.2)
    else:
        config = hf.T5Config(
            vocab_size=len(tokenizer),
            d_model=32,
            d_kv=8,
            d_ff=48,
            num_heads=3,
            num_layers=1,
            num_decoder_layers=2,
            relative_attention_num_buckets=8,
            relative_attention_max_distance=20,
            decoder_start_token_id=0,
            feed_forward_proj="gated-gelu" if kind == "flan" else "relu",
            tie_word_embeddings=kind != "flan",
        )
        model = hf.T5ForConditionalGeneration(config)
        if kind == "flan":
            model.lm_head.weight = torch.nn.Parameter(torch.zeros_like(model.shared.weight))
    return _save(model, tokenizer, folder)


def save_tiny_encoder(kind, folder):
    torch.manual_seed(0)
    name = {"bert": "google-bert/bert-base-cased", "roberta": "FacebookAI/roberta-base"}[kind]
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
    config = hf.AutoConfig.from_pretrained(
        fetch(name), num_hidden_layers=1 + (kind != "bert"), **sizes
    )
    return _save(
        hf.AutoModelForMaskedLM.from_config(config),
        hf.AutoTokenizer.from_pretrained(fetch(name)),
        folder,
    )


def _save(model, tokenizer, folder):
    with torch.no_grad():  # Biases start at 0 and norms at 1, which would hide a mix-up.
        for parameter in model.parameters():
            parameter += 0.15 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def torch_model(folder):
    return hf.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()


def assert_gradients_match(gradient, reference):
    """Compares each of our gradients with that of the PyTorch parameter it was loaded from."""
    family = FAMILIES[reference.config.model_type]
    theirs = {
        name.removeprefix(f"{reference.base_model_prefix}.").replace(
            ".wi_0.", ".wi."
        ): parameter.grad
        for name, parameter in reference.named_parameters()
    }
    scale = max(float(grad.abs().max()) for grad in theirs.values() if grad is not None)
    for path, ours in flatten_dict(gradient, sep="/").items():
        if path != "vocabulary/bias":  # A buffer in PyTorch.
            expected = theirs[checkpoint_name(family, path)].numpy()
            np.testing.assert_allclose(ours, expected, rtol=2e-3, atol=2e-5 * scale, err_msg=path)


def stepwise_log_probs(reference, pair):
    """One uncached forward pass for each token, which sees nothing but its own prefix."""
    prefix, rows = [reference.config.decoder_start_token_id], []
    for symbol in pair.target:
        inputs = {"input_ids": [pair.source], "decoder_input_ids": [prefix]}
        logits = reference(**{key: torch.tensor(x) for key, x in inputs.items()}).logits
        rows.append(logits[0, -1, pair.vocabulary].log_softmax(0))
        prefix = [*prefix, pair.vocabulary[symbol]]
    return torch.stack(rows)


def brute_force_nll(reference, pair):
    return -stepwise_log_probs(reference, pair)[range(len(pair.target)), pair.target].sum()


def marked(text):
    """A Document from "[Bank of [Spain|LOC]|ORG]"."""
    plain, entities, opened = "", [], []
    for match in re.finditer(r"(\[)|\|([^\]]+)\]|(.)", text, re.DOTALL):
        if match[1]:
            opened.append(len(plain))
        elif match[2]:
            entities.append(Entity(opened.pop(), len(plain), match[2]))
        else:
            plain += match[3]
    return Document(plain, tuple(entities))


def scheme_for(backbone, documents, *, settings=None):
    task = make_task(documents, settings or Settings())
    return TextScheme(task, backbone.subwords, backbone.model.architecture)
