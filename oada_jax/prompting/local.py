"""A prompted T5 on this machine. The `text` scheme's grammar lets it write only labelled spans."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from oada_jax import devices
from oada_jax.decoding.loop import Decoder, Prompt
from oada_jax.document import Entity
from oada_jax.errors import OadaError
from oada_jax.models.pretrained import Backbone
from oada_jax.preprocessing.orders import Order
from oada_jax.prompting import template as wording
from oada_jax.prompting.answers import Answer, Question
from oada_jax.prompting.template import Template
from oada_jax.schemes.scheme import Task
from oada_jax.schemes.text import TextScheme

# The encoder's attention grows with the square: a layer of flan-t5-base scores 0.8 GB at this.
MOST_TOKENS = 4096
_PROMPTS_AT_A_TIME = 1024  # Each holds its own copy of the demonstrations.


class LocalModel:
    def __init__(
        self, backbone: Backbone, task: Task, template: Template, end_penalty: float
    ) -> None:
        model, params, self._subwords = backbone
        self._shape, self._end_penalty = model.architecture, end_penalty
        self._scheme = TextScheme(replace(task, instructions=False), self._subwords, self._shape)
        self._template = replace(template, names=self._scheme.names)
        weights = devices.replicate(model.frozen(params))
        self._decoder = Decoder(model, weights, self._scheme.grammar)
        self._preamble = cache(self._write_preamble)

    def prompt(self, question: Question) -> str:
        return f"{self._preamble(question.order)}\n{wording.question(question.excerpt)}"

    def answer(self, questions: Sequence[Question]) -> Iterator[tuple[int, Answer]]:
        labels = self._scheme.labels
        for first in range(0, len(questions), _PROMPTS_AT_A_TIME):
            prompts = list(map(self._tokens, questions[first : first + _PROMPTS_AT_A_TIME]))
            for index, spans in self._decoder.decode(prompts, end_penalty=self._end_penalty):
                found = [Entity(s.start, s.end, labels[s.label], s.score) for s in spans]
                yield first + index, Answer(found)

    def _write_preamble(self, order: Order) -> str:
        turns = (" ".join(turn) for turn in self._template.turns(order))
        return "\n".join([self._template.instruction, *turns])

    def _tokens(self, question: Question) -> Prompt:
        # Apart, so that the preamble is tokenized once. T5 has no token for a new line.
        parts = self._preamble(question.order), wording.question(question.excerpt)
        preamble, own = (self._subwords.encode(" " + " ".join(part.split())) for part in parts)
        source = self._shape.framed(preamble + own)
        limit = min(MOST_TOKENS, self._shape.absolute_positions or MOST_TOKENS)
        if len(source) > limit:
            raise OadaError(
                f"A prompt has {len(source)} tokens, and the limit for this model is {limit}. "
                "Use fewer demonstrations or orders, or an endpoint."
            )
        return self._scheme.prompt(question.passage, question.order)._replace(source=source)
