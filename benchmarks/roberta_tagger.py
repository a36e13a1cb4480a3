"""The plain peer of the recipes: roberta-base token classification in PyTorch, on the same samples.

    python -m benchmarks.roberta_tagger conll2003 mit_movie --size 1000

IO tags, AdamW at 1e-4 in batches of 8, frozen embeddings, and 80 to 250 steps by the sample's size.
It adds a line for each run to its record, and skips the runs that are there.
"""

import argparse
import csv
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf

from oada_jax.data.corpora import find_corpus
from oada_jax.data.tokens import spans_of_tags
from oada_jax.data.words import split_words
from oada_jax.document import Document, Entity, labels_of
from oada_jax.evaluation.scores import score
from oada_jax.recipes.presets import ENGLISH
from oada_jax.settings import DataSettings

RECORD = Path(__file__).parent.parent / "docs" / "roberta_tagger.csv"


class Peer:
    def __init__(self, shots: Sequence[Document]) -> None:
        torch.manual_seed(0)
        self.tags = ["O", *(f"I-{label}" for label in labels_of(shots))]
        self.tokenizer = hf.AutoTokenizer.from_pretrained(ENGLISH, add_prefix_space=True)
        self.model = hf.AutoModelForTokenClassification.from_pretrained(
            ENGLISH, num_labels=len(self.tags)
        )
        self.model.roberta.embeddings.requires_grad_(False)
        steps = int(np.clip(25 * len(shots) ** 0.5, 80, 250))
        optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True)
        schedule = hf.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
        random = np.random.default_rng(0)
        visits = np.concatenate([random.permutation(len(shots)) for _ in range(8 * steps)])
        self.model.train()
        for batch in visits[: 8 * steps].reshape(steps, 8).tolist():
            documents = [shots[at] for at in batch]
            wanted = torch.tensor([tag for d in documents for tag in self.word_tags(d)])
            torch.nn.functional.cross_entropy(torch.cat(self.logits(documents)), wanted).backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        self.model.eval()

    def word_tags(self, document: Document) -> list[int]:
        tags = {
            at: self.tags.index(f"I-{e.label}")
            for e in document.entities
            for at in range(e.start, e.end)
        }
        return [tags.get(start, 0) for start, _ in split_words(document, pretokenized=True)]

    def logits(self, documents: Sequence[Document]) -> list[Any]:
        """At each word's first token."""
        words = [[d.text[a:b] for a, b in split_words(d, pretokenized=True)] for d in documents]
        inputs = self.tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        return [
            logits[[inputs.word_to_tokens(row, word).start for word in range(len(words[row]))]]
            for row, logits in enumerate(self.model(**inputs).logits)
        ]

    @torch.inference_mode()
    def predict(self, documents: Sequence[Document]) -> list[Document]:
        predictions = []
        for first in range(0, len(documents), 32):
            batch = [Document(document.text) for document in documents[first : first + 32]]
            for document, logits in zip(batch, self.logits(batch), strict=True):
                words = split_words(document, pretokenized=True)
                spans = spans_of_tags([self.tags[tag] for tag in logits.argmax(1)])
                found = (Entity(words[a][0], words[b - 1][1], label) for a, b, label in spans)
                predictions.append(document.with_entities(found))
        return predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--k", type=int, default=5)
    parser.add_argument("--size", type=int, default=0, help="test sentences (default: all)")
    options = parser.parse_args()
    if not RECORD.exists():
        RECORD.write_text("corpus,k,split,size,f1\n")
    finished = [row[:-1] for row in csv.reader(RECORD.read_text().splitlines())]
    for split, name in product((1, 2, 3), options.corpora):
        if (run := list(map(str, (name, options.k, split, options.size)))) not in finished:
            data = DataSettings(k=options.k, split=split, evaluate_size=options.size)
            corpus = find_corpus(name)
            gold = sorted(corpus.evaluation_set(data), key=lambda document: len(document.text))
            f1 = score(gold, Peer(corpus.training_set(data)).predict(gold)).micro.f1
            with RECORD.open("a") as record:
                print(*run, f"{f1:.2f}", sep=",", file=record)
            print(*run, f"F1 {f1:.2f}", flush=True)


if __name__ == "__main__":
    main()
