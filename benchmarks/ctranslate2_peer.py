"""CTranslate2 in int8, with a single-threaded worker for each core."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from benchmarks.free_decoding import FreeDecoder, Tokens, load_scheme, longest_output
from oada_jax.settings import PredictSettings


class Converter:
    """In a process of its own, so that PyTorch does not count towards the translator's memory."""

    def convert(self, folder: Path) -> None:
        converted, scheme = folder / "ctranslate2", load_scheme(folder)
        shutil.rmtree(converted, ignore_errors=True)
        converter = ctranslate2.converters.TransformersConverter(str(folder / "exported"))
        # It has no logit bias at decoding time, so our end penalty goes into its output layer.
        spec = converter._load()
        bias = np.zeros(len(spec.decoder.projection.weight), np.float32)
        bias[scheme.architecture.end_token] = -PredictSettings().end_penalty
        spec.decoder.projection.bias = bias
        converter._load = lambda: spec
        converter.convert(str(converted), quantization="int8")
        # Lines of "source token, tab, target tokens". Those with no source are always allowed.
        tokenizer: Any = scheme.subwords.tokenizer
        lines = ["\t" + " ".join(map(tokenizer.id_to_token, scheme.own_tokens))]
        lines += [f"{token}\t{token}" for token in tokenizer.get_vocab()]
        (converted / "vmap.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


class Translator(FreeDecoder):
    """With `vocabulary_map`, its output layer covers only the tokens of each batch."""

    def __init__(self, folder: Path, batch_size: int, vocabulary_map: bool) -> None:
        super().__init__(load_scheme(folder))
        self.batch_size, self.vocabulary_map = batch_size, vocabulary_map
        self.translator = ctranslate2.Translator(
            str(folder / "ctranslate2"), inter_threads=os.cpu_count(), intra_threads=1
        )

    def generate(self, sources: Sequence[Tokens]) -> list[Tokens]:
        tokenizer: Any = self.scheme.subwords.tokenizer
        pending: list[Any] = []
        for at in reversed(range(0, len(sources), self.batch_size)):  # The slowest first.
            batch = sources[at : at + self.batch_size]
            pending[:0] = self.translator.translate_batch(
                [list(map(tokenizer.id_to_token, source)) for source in batch],
                beam_size=1,
                min_decoding_length=0,
                max_decoding_length=longest_output(batch),
                use_vmap=self.vocabulary_map,
                asynchronous=True,
            )
        return [list(map(tokenizer.token_to_id, job.result().hypotheses[0])) for job in pending]
