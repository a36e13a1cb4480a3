"""Entity-to-text generation, after ENTDA: a generator writes new sentences around given entities.

It is fine-tuned to write each sentence from the list of its entities, and is then given changed
lists. A text is kept if it has each listed mention as often as the list does.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from oada_jax.document import Document
from oada_jax.preprocessing.augmenters import MOST_TUNING_STEPS, Job
from oada_jax.preprocessing.editing import joined
from oada_jax.preprocessing.gazetteer import Gazetteer, carry_entities
from oada_jax.preprocessing.generation import generate, load_generator, tokens_of
from oada_jax.preprocessing.replacements import Mentions
from oada_jax.settings import Settings, TrainSettings
from oada_jax.training.tokens import TokenExample, text_logits
from oada_jax.training.tuning import fine_tune

_ATTEMPTS, _SAMPLES = 2, 8  # Lists for a variant, and samples for a list.


def regenerate_contexts(originals: Sequence[Document], job: Job) -> Iterator[list[Document]]:
    backbone, mentions = load_generator(job.settings.entity_model, job.dtype), Mentions(originals)
    usable = [number for number, original in enumerate(originals) if original.entities]

    def prompt(listed: Sequence[Document]) -> str:
        return "; ".join(f"{job.names[m.entities[0].label]}: {m.text}" for m in listed)

    def example(index: int, random: np.random.Generator) -> TokenExample:
        # With its entities replaced, or a few sentences would be learnt and the list ignored.
        sentence = mentions.replaced_in(originals[usable[index]], random)
        source = tokens_of(prompt(Mentions.of(sentence)), backbone)
        return TokenExample(source, tokens_of(sentence.text, backbone))

    variants: list[list[Document]] = [[] for _ in originals]
    if not usable:
        return iter(variants)
    settings = Settings(seed=job.seed, train=TrainSettings(learning_rate=2e-3))
    tuned, _ = fine_tune(
        backbone, text_logits, example, len(usable), settings, most_steps=MOST_TUNING_STEPS
    )

    random, gazetteer = np.random.default_rng([job.seed, 10]), Gazetteer(originals)
    for _ in range(_ATTEMPTS):
        owners = [number for number in usable for _ in range(job.wanted - len(variants[number]))]
        if not owners:
            break
        lists = [_changed(Mentions.of(originals[owner]), mentions, random) for owner in owners]
        prompts = list(map(prompt, lists))
        texts = generate(tuned, prompts, count=_SAMPLES, seed=job.seed, title="entda")
        for owner, listed, own in zip(owners, lists, texts, strict=True):
            wanted = joined(part for mention in listed for part in (mention, Document(" ; ")))
            carried = (carry_entities(wanted, text) for text in own)
            variants[owner] += [v for v in carried if v and not gazetteer.has_others(v)][:1]
    return iter(variants)


def _changed(
    listed: list[Document], mentions: Mentions, random: np.random.Generator
) -> list[Document]:
    """With an entity added, replaced, deleted, or swapped with another."""
    at, other = random.integers(len(listed), size=2)
    match random.integers(4 if len(listed) > 1 else 2):
        case 0:
            listed.insert(at + 1, mentions.like(listed[at], random))
        case 1:
            listed[at] = mentions.like(listed[at], random)
        case 2:
            del listed[at]
        case _:
            listed[at], listed[other] = listed[other], listed[at]
    return listed
