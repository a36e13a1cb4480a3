"""Token classification in transformers: trained on PyTorch, and run on it or on ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForTokenClassification

from benchmarks.pytorch_peer import DEVICE, Training, as_tensor
from oada_jax.document import Document
from oada_jax.model_folder import read_model
from oada_jax.models.packing import padded
from oada_jax.schemes.passages import gather
from oada_jax.schemes.tags import TagScheme
from oada_jax.training.tokens import TokenExample

BATCH_SIZE = 32
_TAGS = 9  # CoNLL's.


class TagTraining(Training):
    def load(self, folder: Path, dtype: str) -> Any:
        return AutoModelForTokenClassification.from_pretrained(
            folder, dtype=dtype, num_labels=_TAGS
        )

    def loss(self, examples: Sequence[TokenExample]) -> torch.Tensor:
        pad = self.model.config.pad_token_id
        source = as_tensor([example.source for example in examples], pad)
        labels = np.full(source.shape, -100)
        for row, example in zip(labels, examples, strict=True):
            row[list(example.places)] = example.target
        return self.forward(source, source != pad, labels=torch.from_numpy(labels).to(DEVICE)).loss


class TagPrediction:
    """In batches sorted by length, with our tokens in and our reading of the tags."""

    def __init__(self, folder: Path, dtype: str) -> None:
        scheme = read_model(folder / "tagger").scheme
        assert isinstance(scheme, TagScheme)
        self.scheme = scheme
        self.model = AutoModelForTokenClassification.from_pretrained(
            folder / "exported", dtype=dtype
        )
        self.pad = self.model.to(DEVICE).config.pad_token_id

    @torch.inference_mode()
    def best_tags(self, tokens: np.ndarray) -> np.ndarray:
        source = torch.from_numpy(tokens).to(DEVICE)
        return self.model(source, source != self.pad).logits.argmax(-1).cpu().numpy()

    def predict(self, texts: Sequence[str]) -> list[Document]:
        documents = [Document(text) for text in texts]
        passages = [self.scheme.passages(document, pretokenized=True) for document in documents]
        ordered = sorted((p for own in passages for p in own), key=lambda p: len(p.tokens))
        found = {}
        for first in range(0, len(ordered), BATCH_SIZE):
            batch = ordered[first : first + BATCH_SIZE]
            sources = [self.scheme.architecture.framed(passage.tokens) for passage in batch]
            tokens = padded(sources, len(sources[-1]), self.pad).astype(np.int64)
            for passage, tags in zip(batch, self.best_tags(tokens), strict=True):
                found[id(passage)] = self.scheme.entities(passage, tags, np.ones(len(tags)))
        return [
            document.with_entities(gather(own, [found[id(passage)] for passage in own]))
            for document, own in zip(documents, passages, strict=True)
        ]


class OnnxPrediction(TagPrediction):
    def __init__(self, folder: Path, int8: bool) -> None:
        import onnxruntime
        from onnxruntime.quantization import quantize_dynamic

        super().__init__(folder, "float32")
        path, names = folder / "tagger.onnx", ["input_ids", "attention_mask"]
        if not path.exists():
            tokens = torch.tensor([[0, 9, 2], [0, 2, self.pad]])
            axes = {name: {0: "rows", 1: "length"} for name in [*names, "logits"]}
            options = {"input_names": names, "output_names": ["logits"], "dynamic_axes": axes}
            inputs = tokens, (tokens != self.pad).long()
            torch.onnx.export(self.model.cpu(), inputs, path, dynamo=False, **options)
        if int8:
            quantize_dynamic(
                path, path := folder / "int8.onnx", per_channel=True, reduce_range=True
            )
        self.session, self.model = onnxruntime.InferenceSession(path), None

    def best_tags(self, tokens: np.ndarray) -> np.ndarray:
        inputs = {"input_ids": tokens, "attention_mask": (tokens != self.pad).astype(np.int64)}
        return self.session.run(None, inputs)[0].argmax(-1)
