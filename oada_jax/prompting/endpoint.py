"""A prompted model behind an endpoint: a chat for each passage, a few at a time, each once."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from multiprocessing.pool import ThreadPool
from pathlib import Path

from oada_jax.atomic import write_atomically, writing
from oada_jax.preprocessing.orders import Order
from oada_jax.prompting import template as wording
from oada_jax.prompting.answers import Answer, Question
from oada_jax.prompting.client import Client, Messages
from oada_jax.prompting.grounding import NO_ENTITIES, Grounder
from oada_jax.prompting.template import Template
from oada_jax.schemes.text import LABEL_WORDING, OCCURRENCE_MARK
from oada_jax.settings import IclSettings

# What a local model's grammar enforces, and the demonstrations may not all show.
FORMAT = (
    f'Write only "WORDS{LABEL_WORDING.format("TYPE")}" for each entity, with its words as they are '
    f'in the sentence. Add "{OCCURRENCE_MARK.strip()}" after them for each earlier occurrence. '
    f'If there are no entities, write "{NO_ENTITIES}".'
)


class EndpointModel:
    def __init__(
        self,
        name: str,
        settings: IclSettings,
        template: Template,
        *,
        nested: bool,
        folder: Path | None,
    ) -> None:
        """Good replies are kept in memory, and in `folder` if there is one."""
        self._client = Client(name, settings)
        self._grounder = Grounder(template.names, nested=nested)
        self._name, self._settings, self._template = name, settings, template
        self._folder, self._answers = folder, dict[str, Answer]()
        self._preamble = cache(self._write_preamble)
        if folder:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)

    def prompt(self, question: Question) -> str:
        return "\n".join(f"[{m['role']}] {m['content']}" for m in self._messages(question))

    def answer(self, questions: Sequence[Question]) -> Iterator[tuple[int, Answer]]:
        alike = defaultdict(list)
        for index, question in enumerate(questions):
            alike[self._key(question)].append(index)

        def settle(key: str) -> tuple[str, Answer]:
            return key, self._answer(key, questions[alike[key][0]])

        # Unlike an executor's, these threads keep neither an error nor Ctrl-C waiting for a reply.
        with ThreadPool(self._settings.concurrency) as pool:
            for key, answer in pool.imap_unordered(settle, alike):
                yield from ((index, answer) for index in alike[key])

    def _answer(self, key: str, question: Question) -> Answer:
        if key in self._answers:
            return self._answers[key]
        path = self._folder / f"{key}.txt" if self._folder else None
        kept = path.read_text("utf-8", "replace") if path and path.exists() else ""
        answer = self._grounder.read(kept, question.excerpt)
        if answer.fault:
            reply, answer = self._ask(question)
            if answer.fault:
                return answer
            if path:
                write_atomically(path, reply)
        return self._answers.setdefault(key, answer)

    def _ask(self, question: Question) -> tuple[str, Answer]:
        """A bad reply gets one more try, with more room. At temperature 0, a third is futile."""
        room = 64 + 8 * len(question.excerpt.words)
        for most_tokens in (room, 4 * room)[: 1 + self._settings.retries]:
            reply, is_whole = self._client.complete(self._messages(question), most_tokens)
            answer = self._grounder.read(reply, question.excerpt)
            answer = answer if is_whole else Answer(fault="cut off")
            if not answer.fault:
                break
        return reply, answer

    def _key(self, question: Question) -> str:
        # The words too: an answer counts in them, and texts that read alike may be split otherwise.
        request = self._settings.endpoint, self._name, self._messages(question)
        return hashlib.sha256(json.dumps([*request, question.excerpt.words]).encode()).hexdigest()

    def _messages(self, question: Question) -> Messages:
        last = {"role": "user", "content": wording.question(question.excerpt)}
        return [*self._preamble(question.order), last]

    def _write_preamble(self, order: Order) -> Messages:
        """The instruction opens the first turn, since some chat templates have no system role."""
        messages = []
        for question, answer in self._template.turns(order):
            messages.append({"role": "user", "content": question})
            messages.append({"role": "assistant", "content": answer or NO_ENTITIES})
        opening = self._template.instruction, FORMAT, messages[0]["content"]
        messages[0]["content"] = "\n".join(opening)
        return messages
