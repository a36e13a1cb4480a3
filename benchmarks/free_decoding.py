"""What the predicting peers share: our tokens in, and their unconstrained output read back."""

from collections.abc import Sequence
from pathlib import Path

from oada_jax.document import Document, Entity
from oada_jax.model_folder import read_model
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT
from oada_jax.schemes.passages import Passage, gather
from oada_jax.schemes.text import LABEL_WORDING, OCCURRENCE_MARK, TextScheme

type Tokens = Sequence[int]


def load_scheme(folder: Path) -> TextScheme:
    scheme = read_model(folder / "tagger").scheme
    assert isinstance(scheme, TextScheme)
    return scheme


def longest_output(sources: Sequence[Tokens]) -> int:
    """Enough for any real answer, so that a model that loops does not hold up its batch long."""
    return 3 * max(map(len, sources)) + 8


class FreeDecoder:
    def __init__(self, scheme: TextScheme) -> None:
        self.scheme = scheme
        self._endings = {
            scheme.subwords.encode(LABEL_WORDING.format(name)): label
            for label, name in scheme.names.items()
        }
        self._again = scheme.subwords.encode(OCCURRENCE_MARK)[-1]

    def generate(self, sources: Sequence[Tokens]) -> list[Tokens]:
        """For sources sorted by length, the tokens after the decoder's start token."""
        raise NotImplementedError

    def predict(self, texts: Sequence[str]) -> list[Document]:
        documents = [Document(text) for text in texts]
        passages = [self.scheme.passages(document, pretokenized=True) for document in documents]
        sources = [self.scheme.prompt(p, LEFT_TO_RIGHT).source for own in passages for p in own]
        by_length = sorted(range(len(sources)), key=lambda job: len(sources[job]))
        outputs = dict(
            zip(by_length, self.generate([sources[job] for job in by_length]), strict=True)
        )
        answers = (tuple(outputs[job]) for job in range(len(sources)))
        return [
            document.with_entities(gather(own, [self.read(next(answers), p) for p in own]))
            for document, own in zip(documents, passages, strict=True)
        ]

    def read(self, tokens: tuple[int, ...], passage: Passage) -> list[Entity]:
        """Skips what is not a span of the passage with a known label."""
        entities, start = [], len(self.scheme.architecture.opening_tokens)
        for at in range(len(tokens)):
            for ending, label in self._endings.items():
                if at >= start and tokens[at : at + len(ending)] == ending:
                    mention = tuple(token for token in tokens[start:at] if token != self._again)
                    places = [
                        edge
                        for edge in passage.word_edges
                        if passage.tokens[edge : edge + len(mention)] == mention
                        and edge + len(mention) in passage.word_edges
                    ][at - start - len(mention) :]
                    if mention and places:
                        entities.append(Entity(places[0], places[0] + len(mention), label))
                    start = at + len(ending)
        return entities
