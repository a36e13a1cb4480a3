"""The `text` scheme: entities are written out as words.

    source   person place: From Leeds to York and back to Leeds, said Ana.
    target   Ana is a person. Leeds again is a place. York is a place. Leeds is a place.

Each "again" passes over one earlier occurrence of the mention, so a target names positions. Inside
a mention, a token that would read as this syntax is written as the unknown token.

A target is spelt in symbols: indices into the pair's own small vocabulary, which is the scheme's
tokens and then the passage's. The softmax runs over those alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from typing import ClassVar

from oada_jax.decoding.grammar import Grammar, build_grammar
from oada_jax.decoding.loop import Decoder, Prompt
from oada_jax.document import Entity
from oada_jax.models.architecture import Architecture
from oada_jax.models.network import Network
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.models.subwords import Subwords
from oada_jax.preprocessing.orders import Order, rearrange
from oada_jax.preprocessing.perturbations import Sentence
from oada_jax.schemes.scheme import Scheme, Task
from oada_jax.settings import PredictSettings, Settings
from oada_jax.training.batches import Pair
from oada_jax.training.pairs import PairCriterion

LABEL_WORDING = " is a {}."
OCCURRENCE_MARK = " again"


class TextScheme(Scheme):
    name, has_orders = "text", True
    backbone: ClassVar[type[Network]] = Seq2Seq
    network: ClassVar[type[Network]] = Seq2Seq
    label_wording = LABEL_WORDING

    def __init__(self, task: Task, subwords: Subwords, architecture: Architecture) -> None:
        super().__init__(task, subwords, architecture)
        endings = [self._ending(self.names[label]) for label in self.labels]
        end, mark = architecture.end_token, subwords.encode(OCCURRENCE_MARK)[-1]
        self._reserved = {end, mark, *(ending[0] for ending in endings)}

        own_tokens = dict.fromkeys([end, mark, *self.opening_tokens, *chain(*endings)])
        self._symbols = {token: symbol for symbol, token in enumerate(own_tokens)}
        self._end, self._mark = self._symbols[end], self._symbols[mark]
        self._opening = [self._symbols[token] for token in self.opening_tokens]
        self._endings = {
            label: [self._symbols[token] for token in ending]
            for label, ending in zip(self.labels, endings, strict=True)
        }

    @cached_property
    def names(self) -> Mapping[str, str]:
        """Numbers a name that the backbone cannot tell from another, as T5 cannot two in kanji."""
        distinct = {}
        endings: list[tuple[int, ...]] = []
        for label, name in self.task.names.items():
            for candidate in chain([name], (f"{number} {name}" for number in count(2))):
                ending = self._ending(candidate)
                if not any(_share_prefix(ending, other) for other in endings):
                    break
            distinct[label] = candidate
            endings.append(ending)
        return distinct

    @property
    def opening_tokens(self) -> tuple[int, ...]:
        """Of a target."""
        return self.architecture.opening_tokens

    @property
    def own_tokens(self) -> list[int]:
        """What a target may hold besides its passage's tokens."""
        return list(self._symbols)

    @cached_property
    def grammar(self) -> Grammar:
        return build_grammar(
            opening=self._opening,
            endings=list(self._endings.values()),
            mark=self._mark,
            end=self._end,
            nested=self.task.nested,
        )

    def criterion(self, model: Seq2Seq, settings: Settings) -> PairCriterion:
        return PairCriterion(model, settings)

    def find(
        self,
        model: Seq2Seq,
        weights: Params,
        jobs: Sequence[tuple[Sentence, Order]],
        settings: PredictSettings,
    ) -> Iterator[tuple[int, list[Entity]]]:
        decoder = Decoder(model, weights, self.grammar)
        prompts = [self.prompt(*job) for job in jobs]
        for job, spans in decoder.decode(prompts, end_penalty=settings.end_penalty):
            yield job, [Entity(s.start, s.end, self.labels[s.label], s.score) for s in spans]

    def prompt(self, passage: Sentence, order: Order) -> Prompt:
        symbol_of = dict(self._symbols)
        symbols = [
            symbol_of.setdefault(
                self.subwords.unknown if token in self._reserved else token, len(symbol_of)
            )
            for token in passage.tokens
        ]
        return Prompt(
            source=[*self.prefix(order), *passage.tokens, self.architecture.end_token],
            vocabulary=list(symbol_of),
            symbols=symbols,
            word_edges=passage.word_edges,
        )

    def example(self, passage: Sentence, order: Order) -> Pair:
        prompt = self.prompt(passage, order)
        groups = rearrange(passage.entities, order)
        return Pair(
            source=prompt.source,
            vocabulary=prompt.vocabulary,
            opening=self._opening,
            entities=[self._spell(entity, prompt) for entity in chain(*groups)],
            closing=[self._end],
            groups=tuple(index for index, group in enumerate(groups) for _ in group),
        )

    def _spell(self, entity: Entity, prompt: Prompt) -> list[int]:
        mention = prompt.symbols[entity.start : entity.end]
        edges = set(prompt.word_edges)
        earlier = sum(
            start + len(mention) in edges
            and prompt.symbols[start : start + len(mention)] == mention
            for start in edges
            if start < entity.start
        )
        return [*mention, *[self._mark] * earlier, *self._endings[entity.label]]

    def _ending(self, name: str) -> tuple[int, ...]:
        return self.subwords.encode(self.label_wording.format(name))


def _share_prefix(left: Sequence[int], right: Sequence[int]) -> bool:
    """Whether one is the start of the other."""
    return all(a == b for a, b in zip(left, right, strict=False))
