"""Text from a BART or T5, for the augmenters that generate it."""

from collections.abc import Sequence

from oada_jax.decoding.sampling import sample
from oada_jax.errors import OadaError
from oada_jax.models.pretrained import Backbone, load_backbone
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.progress import TextBar


def load_generator(name: str, dtype: str) -> Backbone:
    backbone = load_backbone(name, dtype)
    if not isinstance(backbone.model, Seq2Seq):
        raise OadaError(f"{name} cannot write text. Choose a BART or T5.")
    return backbone


def tokens_of(text: str, backbone: Backbone) -> list[int]:
    """As the backbone's own tokenizer gives them: T5's opens with a space, and BART's with <s>."""
    shape, text = backbone.model.architecture, " ".join(text.split())
    return shape.framed(backbone.subwords.encode(text if shape.opening_tokens else f" {text}"))


def generate(
    backbone: Backbone, prompts: Sequence[str], *, count: int, seed: int, title: str
) -> list[list[str]]:
    """For each prompt, the distinct texts among `count` samples."""
    model, params, subwords = backbone
    weights = model.frozen(params, all_logits=True)
    sources = [tokens_of(prompt, backbone) for prompt in prompts]
    texts: list[list[str]] = [[] for _ in prompts]
    with TextBar(len(prompts), title) as bar:
        for index, samples in sample(model, weights, sources, count=count, seed=seed):
            whole = [list(s) for s in dict.fromkeys(samples) if s and subwords.unknown not in s]
            decoded = (text.strip() for text in subwords.tokenizer.decode_batch(whole))
            texts[index] = [text for text in dict.fromkeys(decoded) if text]
            bar.update()
    return texts
