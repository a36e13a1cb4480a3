"""Paraphrase augmentation: sample rewordings of each sentence, and label them."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from oada_jax.atomic import write_atomically
from oada_jax.document import Document
from oada_jax.models.architecture import Architecture
from oada_jax.models.pretrained import fetch, load_model
from oada_jax.preprocessing.augmenters import Job
from oada_jax.preprocessing.gazetteer import Gazetteer, carry_entities, words_of
from oada_jax.preprocessing.generation import generate, load_generator
from oada_jax.runtime import matmul_types

FLAN_PROMPT = "Paraphrase this sentence: {}"


def paraphrase(originals: Sequence[Document], job: Job) -> Iterator[list[Document]]:
    gazetteer = Gazetteer(originals)
    is_lower_case = all(original.text == original.text.lower() for original in originals)
    sampled = _sampled([original.text for original in originals], job)
    for original, texts in zip(originals, sampled, strict=True):
        seen, variants = {_wording(original.text)}, []
        for text in texts:
            if job.settings.filter and gazetteer.invents(original, text):
                continue
            text = text.lower() if is_lower_case else text
            variant = (
                carry_entities(original, text) if job.settings.filter else gazetteer.label(text)
            )
            if variant and (wording := _wording(text)) not in seen:
                seen.add(wording)
                variants.append(variant)
        yield variants


def _wording(text: str) -> tuple[str, ...]:
    """Texts that differ only in case and punctuation are duplicates."""
    return tuple(word for word in words_of(text) if word[0].isalnum())


def _sampled(texts: Sequence[str], job: Job) -> list[list[str]]:
    """The samples do not depend on the run's seed, so that runs can share them."""
    settings, folder = job.settings, fetch(job.settings.paraphraser)
    shape = load_model(folder, weights=False)[0].architecture
    prompt = settings.prompt or usual_prompt(shape, settings.paraphraser)
    prompts = [prompt.replace("{}", text) for text in texts]
    weights = [
        (str(f.resolve()), f.stat().st_mtime_ns) for f in sorted(folder.glob("*.safetensors"))
    ]
    key = json.dumps([weights, matmul_types(job.dtype), settings.samples, prompts]).encode()
    kept = job.cache and job.cache / f"{hashlib.sha256(key).hexdigest()[:16]}.jsonl"
    if kept and kept.exists():
        return [json.loads(line)["samples"] for line in kept.read_bytes().splitlines()]

    generator = load_generator(str(folder), job.dtype)
    samples = generate(generator, prompts, count=settings.samples, seed=0, title="paraphrase")
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        lines = (
            json.dumps({"prompt": p, "samples": s}) for p, s in zip(prompts, samples, strict=True)
        )
        write_atomically(kept, "\n".join(lines) + "\n")
    return samples


def usual_prompt(shape: Architecture, name: str = "") -> str:
    """Flan-T5 follows an instruction. By convention other T5s have a prefix, and BARTs none."""
    if re.fullmatch(r"flan-t5-[a-z]+", Path(name).name.lower()):
        return FLAN_PROMPT
    return "{}" if shape.absolute_positions else "paraphrase: {}"
