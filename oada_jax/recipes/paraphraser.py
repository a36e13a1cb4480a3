"""A paraphraser: T5 or BART, fine-tuned on pairs of sentences that mean the same."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from oada_jax.document import Document
from oada_jax.errors import OadaError
from oada_jax.export import write_hugging_face
from oada_jax.models.pretrained import Backbone
from oada_jax.preprocessing.gazetteer import words_of
from oada_jax.preprocessing.generation import generate, load_generator, tokens_of
from oada_jax.preprocessing.paraphrases import usual_prompt
from oada_jax.settings import Settings
from oada_jax.training.loop import TrainReport
from oada_jax.training.tokens import TokenExample, text_logits
from oada_jax.training.tuning import fine_tune

_README = (
    "A paraphraser trained by oada_jax. Its input is `{}`, with the sentence for the braces.\n"
)
_SAMPLES = 10  # Of each held-out sentence.


def fit(
    pairs: Sequence[Document], settings: Settings, workdir: Path | None
) -> tuple[Backbone, TrainReport]:
    """Each document's field `paraphrase` is its target."""
    if not all("paraphrase" in pair.fields for pair in pairs) or settings.train.members > 1:
        raise OadaError(
            "model.scheme=paraphrase trains one model, on a corpus of pairs such as paws."
        )
    backbone = load_generator(settings.model.backbone, settings.model.dtype)
    examples = [
        TokenExample(tokens_of(prompt, backbone), tokens_of(pair.fields["paraphrase"], backbone))
        for pair, prompt in zip(pairs, _prompts(pairs, backbone), strict=True)
    ]
    return fine_tune(backbone, text_logits, lambda i, _: examples[i], len(pairs), settings, workdir)


def save(paraphraser: Backbone, folder: Path) -> None:
    model, params, subwords = paraphraser
    readme = _README.format(usual_prompt(model.architecture))
    write_hugging_face(folder, model.architecture, params, subwords, readme, {})


def evaluate(
    paraphraser: Backbone, pairs: Sequence[Document], seed: int
) -> tuple[list[Document], dict[str, float]]:
    """The pairs with `samples` added; how many are new; and their word F1 with the target."""
    prompts = _prompts(pairs, paraphraser)
    sampled = generate(paraphraser, prompts, count=_SAMPLES, seed=seed, title="paraphrase")
    documents, new, overlaps = [], [], []
    for pair, samples in zip(pairs, sampled, strict=True):
        documents.append(replace(pair, fields={**pair.fields, "samples": samples}))
        new.append(len(set(map(words_of, samples)) - {words_of(pair.text)}))
        wanted = set(words_of(pair.fields["paraphrase"]))
        for words in (set(words_of(text)) for text in samples or [""]):
            overlaps.append(200 * len(words & wanted) / (len(words) + len(wanted)))
    return documents, {f"new_among_{_SAMPLES}_samples": fmean(new), "word_f1": fmean(overlaps)}


def _prompts(pairs: Sequence[Document], backbone: Backbone) -> list[str]:
    prompt = usual_prompt(backbone.model.architecture)
    return [prompt.replace("{}", pair.text) for pair in pairs]
