"""transformers on PyTorch: trained with plain cross entropy, and decoded with `generate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from flax.traverse_util import flatten_dict
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig, LogitsProcessorList

from benchmarks.free_decoding import FreeDecoder, Tokens, load_scheme, longest_output
from oada_jax.decoding.sampling import TOP_K, longest_sample
from oada_jax.models.adapters import new_adapters
from oada_jax.models.packing import padded
from oada_jax.models.params import Params
from oada_jax.models.pretrained import FAMILIES, checkpoint_name, fetch, load_model
from oada_jax.schemes.text import TextScheme
from oada_jax.settings import PredictSettings, Settings

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CPU_BATCH_SIZE = 64  # Of `generate`: faster than 16 and 32 on dev sentences.


class Adapted(torch.nn.Module):
    """A dense layer with a low-rank adapter, which is kept in float32."""

    def __init__(self, dense: Any, down: Any, up: Any) -> None:
        super().__init__()
        self.dense, self.weight = dense, dense.weight
        self.down, self.up = (torch.nn.Parameter(torch.tensor(x)) for x in (down, up))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y, down, up = self.dense(x), self.down.to(x.dtype), self.up.to(x.dtype)
        return torch.addmm(y.flatten(0, -2), x.flatten(0, -2) @ down.T, up).view_as(y)


def add_adapters(model: Any, adapters: Params) -> None:
    """Freezes the model but for a head of tags, and gives it a copy of our adapters."""
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name.startswith("classifier"))
    flat, root = flatten_dict(adapters, sep="/"), model.base_model
    for layer in {path.rpartition("/")[0] for path in flat}:
        name = checkpoint_name(FAMILIES[model.config.model_type], f"{layer}/weight")
        name = name.removesuffix(".weight")
        if getattr(model.config, "is_gated_act", False) and name.endswith(".wi"):
            name += "_0"
        ends = flat[f"{layer}/adapter_down"], flat[f"{layer}/adapter_up"]
        root.set_submodule(name, Adapted(root.get_submodule(name), *ends))


class Training:
    """Our trainable parameters and clipping, with fused AdamW.

    `precision` is "bfloat16" or "float32" for the weights, or "autocast" for float32 weights with
    bfloat16 matmuls. `compiled_shape` pads every batch to (source, target) for `torch.compile`.
    """

    def __init__(
        self, settings: Settings, precision: str, compiled_shape: tuple[int, int] | None = None
    ) -> None:
        self.settings, self.autocast = settings.train, precision == "autocast"
        folder, dtype = fetch(settings.model.backbone), "float32" if self.autocast else precision
        self.model = self.load(folder, dtype).train()
        self.model.get_input_embeddings().requires_grad_(False)
        if self.settings.rank:
            shapes = load_model(folder, weights=False)[1]
            add_adapters(self.model, new_adapters(shapes, self.settings.rank, settings.seed))
        self.trained = [p for p in self.model.to(DEVICE).parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, self.settings.peak_rate, fused=True)
        self.lengths: tuple[int | None, int | None] = compiled_shape or (None, None)
        self.forward = self.model
        if compiled_shape:
            self.forward = torch.compile(self.model, mode="reduce-overhead", dynamic=False)

    def load(self, folder: Path, dtype: str) -> Any:
        return AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=dtype)

    def train(self, batches: Sequence[Sequence[Any]]) -> list[float]:
        return [loss.item() for loss in [self.update(examples) for examples in batches]]

    def loss(self, examples: Sequence[Any]) -> torch.Tensor:
        pad = self.model.config.pad_token_id
        source = as_tensor([pair.source for pair in examples], pad, self.lengths[0])
        targets = [[pair.vocabulary[symbol] for symbol in pair.target] for pair in examples]
        labels = as_tensor(targets, -100, self.lengths[1])
        return self.forward(source, source != pad, labels=labels, use_cache=False).loss

    def update(self, examples: Sequence[Any]) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.autocast):
            loss = self.loss(examples)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.trained, self.settings.max_gradient_norm, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach().clone()

    @torch.no_grad()
    def trained_model(self) -> Any:
        """With the adapters folded in."""
        for name, layer in list(self.model.named_modules()):
            if isinstance(layer, Adapted):
                layer.dense.weight.copy_(layer.dense.weight + layer.up.T @ layer.down)
                self.model.set_submodule(name, layer.dense)
        return self.model


class Generate(FreeDecoder):
    """Greedy and cached, with our end penalty and our choice of tokens."""

    def __init__(self, model: Any, scheme: TextScheme, batch_size: int) -> None:
        super().__init__(scheme)
        self.model, self.batch_size = model.to(DEVICE).eval(), batch_size
        roles = (f"{role}_token_id" for role in ("decoder_start", "eos", "pad"))
        model.generation_config = GenerationConfig(**{r: getattr(model.config, r) for r in roles})

    @torch.inference_mode()
    def generate(self, sources: Sequence[Tokens]) -> list[Tokens]:
        starts = range(0, len(sources), self.batch_size)
        return [row for at in starts for row in self._batch(sources[at : at + self.batch_size])]

    def _batch(self, sources: Sequence[Tokens]) -> list[Tokens]:
        config = self.model.config
        source = as_tensor(sources, config.pad_token_id)
        bias = torch.full((len(sources), config.vocab_size), -torch.inf, device=DEVICE)
        bias.scatter_(1, source, 0)
        bias[:, self.scheme.own_tokens] = 0
        bias[:, config.eos_token_id] = -PredictSettings().end_penalty
        output = self.model.generate(
            source,
            attention_mask=source != config.pad_token_id,
            logits_processor=LogitsProcessorList([lambda _, scores: scores.add_(bias)]),
            max_new_tokens=longest_output(sources),
        )
        return [[t for t in row if t != config.pad_token_id] for row in output[:, 1:].tolist()]


class Sampling:
    """`generate`, with all of a prompt's samples in one batch and our limit on their length."""

    def __init__(self, name: str, dtype: str) -> None:
        self.model = AutoModelForSeq2SeqLM.from_pretrained(fetch(name), dtype=dtype).to(DEVICE)
        self.tokenizer = AutoTokenizer.from_pretrained(fetch(name))

    @torch.inference_mode()
    def sample(self, prompts: Sequence[str], count: int) -> list[list[str]]:
        texts = []
        for prompt in prompts:
            inputs = self.tokenizer(prompt, return_tensors="pt").to(DEVICE)
            options = {"do_sample": True, "top_k": TOP_K, "num_return_sequences": count}
            options["max_new_tokens"] = longest_sample(inputs.input_ids[0])
            samples = self.model.generate(**inputs, **options)
            texts.append(list(set(self.tokenizer.batch_decode(samples, skip_special_tokens=True))))
        return texts


def exported(folder: Path, dtype: str, batch_size: int = CPU_BATCH_SIZE) -> Generate:
    model = AutoModelForSeq2SeqLM.from_pretrained(folder / "exported", dtype=dtype)
    return Generate(model, load_scheme(folder), batch_size)


def as_tensor(rows: Sequence[Tokens], fill: int, length: int | None = None) -> torch.Tensor:
    """By default padded only to the longest row."""
    return torch.from_numpy(padded(rows, length or max(map(len, rows)), fill)).long().to(DEVICE)
