"""Every setting of a run, with its default. `configs/base.py` presents these as a config."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from typing import Any

from oada_jax.errors import OadaError

# Functions in preprocessing/, imported when needed, since those with a model bring in JAX.
AUGMENTERS = {
    "paraphrase": "paraphrases.paraphrase",
    "tokens": "replacements.replace_tokens",
    "entities": "replacements.replace_entities",
    "melm": "melm.regenerate_entities",
    "entda": "entda.regenerate_contexts",
}
SCHEME_NAMES = ("text", "pointer", "tags", "spans", "unilm", "slots")
STEP_GROWTH = 0.62  # The power of the training set's size with which its steps grow.


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    corpus: str = "conll2003"  # A name in data/corpora.py, or "tfds:NAME".
    k: int = 5  # Mentions of each label to train on; 0 takes the whole training set.
    share: float = 1.0  # With k=0: train on only this share of the training set.
    split: int = 1  # Which draw of the shots.
    unlabelled: bool = False  # Teach a student on the text of the other training sentences.
    evaluate_on: str = "test"  # "dev" while choosing settings.
    evaluate_size: int = 0  # Score a fixed sample of this many sentences; 0 scores them all.

    def __post_init__(self) -> None:
        _at_least(0, "data", k=self.k, split=self.split, evaluate_size=self.evaluate_size)
        _require(0 < self.share <= 1, "data.share must be above 0 and at most 1.")
        _require(self.share == 1 or not self.k, "data.share needs data.k=0.")
        _one_of(("test", "dev"), "data.evaluate_on", self.evaluate_on)


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    backbone: str = "facebook/bart-base"  # A Hugging Face name or a folder.
    scheme: str = "auto"  # One of `SCHEME_NAMES`. "auto" is "text" with BART or T5, or else "tags".
    layers: int = 0  # Keep only so many of an encoder's lowest layers. 0 keeps them all.
    retyping: bool = True  # With `spans` or `slots`: also ask the backbone what an entity is.
    dropout: float = 0.1
    # Of matmul operands. "auto" is bfloat16, and int8 for fixed weights, where the hardware gains.
    dtype: str = "auto"
    # Plain words for labels. A label that is left out gets a name derived from itself.
    label_names: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _one_of(("auto", *SCHEME_NAMES, "icl", "paraphrase"), "model.scheme", self.scheme)
        _at_least(0, "model", layers=self.layers)
        _one_of(("auto", "bfloat16", "float32"), "model.dtype", self.dtype)
        _require(0 <= self.dropout < 1, "model.dropout must be at least 0 and below 1.")


@dataclass(frozen=True, kw_only=True)
class OadaSettings:
    augmentation: bool = True  # Train on type orders as well as left to right.
    instructions: bool = True  # Tell the model the order.
    xe: bool = True  # Anneal from cross entropy to OADA-XE.
    tau: float | None = None  # The weight of OADA-XE. Default: rising from 0 to 1.
    permutations: int | None = None  # Type orders. Default: all up to 24, otherwise 20.
    selection: str = "random"  # Of fewer orders than that default; or those of lowest "entropy".
    factor: str = "type"  # What an order permutes: each "type", or each "position".
    parses: str = ""  # A CoNLL-U file. Its trees then take the place of left to right.
    assignment: str = "exact"
    temperature: float = 0.0  # Of `exact`. 0 is the paper's Equation 2.
    sinkhorn_temperature: float = 1.0

    def __post_init__(self) -> None:
        _one_of(("exact", "hungarian", "sinkhorn"), "oada.assignment", self.assignment)
        _one_of(("random", "entropy"), "oada.selection", self.selection)
        _one_of(("type", "position"), "oada.factor", self.factor)
        _at_least(0, "oada", temperature=self.temperature)
        _require(0 <= (self.tau or 0) <= 1, "oada.tau must be between 0 and 1.")
        _at_least(1, "oada", permutations=self.permutations)
        _require(self.sinkhorn_temperature > 0, "oada.sinkhorn_temperature must be above 0.")


@dataclass(frozen=True, kw_only=True)
class AugmentSettings:
    methods: str = ""  # Names from `AUGMENTERS`, joined by commas.
    copies: int = 2  # Of each sentence, from each method. Each member draws its own.
    paraphraser: str = "google/flan-t5-base"  # A BART or T5: a Hugging Face name or a folder.
    prompt: str = ""  # What it reads, with {} for the sentence. Default: by its name and family.
    samples: int = 100  # Paraphrases drawn for a sentence, before duplicates are dropped.
    filter: bool = True  # Reject paraphrases that lose, repeat or invent an entity.
    masked_model: str = "FacebookAI/roberta-base"  # What `melm` fine-tunes.
    entity_model: str = "google-t5/t5-small"  # What `entda` fine-tunes.

    def __post_init__(self) -> None:
        _at_least(0, "augment", copies=self.copies)
        _at_least(1, "augment", samples=self.samples)
        _require(
            not self.prompt or "{}" in self.prompt, "augment.prompt needs {} for the sentence."
        )
        for name in self.names:
            _one_of(AUGMENTERS, "An augmenter's name", name)

    @staticmethod
    def sufficient(methods: str, paraphraser: str, wanted: int) -> "AugmentSettings":
        """With no more samples than it takes to keep the `wanted` paraphrases of a sentence."""
        samples = min(AugmentSettings.samples, 10 * max(1, wanted))
        return AugmentSettings(methods=methods, paraphraser=paraphraser, samples=samples)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.methods.replace(",", " ").split()))

    @property
    def generators(self) -> list[str]:
        """The pretrained models that its methods use."""
        models = {
            "paraphrase": self.paraphraser,
            "melm": self.masked_model,
            "entda": self.entity_model,
        }
        return [models[name] for name in self.names if name in models and self.copies]


@dataclass(frozen=True, kw_only=True)
class PerturbSettings:
    """Chances, at each visit to a training sentence. With all at 0, the data is the paper's."""

    crop: float = 0.5  # Of keeping only a run of its words.
    shortest_cropped: int = 0  # In words. A short text needs all of its context.
    erase: float = 0.1  # Of deleting its entities.
    join: float = 0.6  # Otherwise, of appending another sentence.
    swap: float = 0.5  # For each token of an entity, of becoming a similar token.

    def __post_init__(self) -> None:
        _at_least(0, "perturb", shortest_cropped=self.shortest_cropped)
        for key in ("crop", "erase", "join", "swap"):
            _require(0 <= getattr(self, key) <= 1, f"perturb.{key} must be between 0 and 1.")


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    steps: int | None = None  # Default: grows with the training set; see `steps_for`.
    epochs: int | None = None  # In place of steps: passes over the sentences before augmentation.
    batch_size: int = 8  # Pairs in an update, over all devices.
    accumulation: int = 1  # Parts in which each device takes its share of them, to save memory.
    remat: bool = False  # Compute each block again in the backward pass, to save memory.
    members: int = 1  # Models that are trained, each with its own seed, to vote.
    rank: int = 16  # Of the adapters that are trained. 0 trains the weights themselves instead.
    # The peak, reached after the warm-up and decayed linearly to 0. Default: see `peak_rate`.
    learning_rate: float | None = None
    head_speedup: float = 1.0  # Multiplies that rate for a scheme's new head.
    warmup: float = 0.1  # As a share of the steps.
    weight_decay: float = 0.01
    max_gradient_norm: float = 1.0
    checkpoint_every: int = 200  # The last step is saved too. 0 saves only when stopped.

    def __post_init__(self) -> None:
        _at_least(1, "train", steps=self.steps, epochs=self.epochs, batch_size=self.batch_size)
        _at_least(1, "train", accumulation=self.accumulation, members=self.members)
        _at_least(0, "train", learning_rate=self.learning_rate, weight_decay=self.weight_decay)
        _at_least(0, "train", rank=self.rank, checkpoint_every=self.checkpoint_every)
        _at_least(0, "train", head_speedup=self.head_speedup)
        _require(0 <= self.warmup < 1, "train.warmup must be at least 0 and below 1.")
        _require(self.max_gradient_norm > 0, "train.max_gradient_norm must be above 0.")

    def steps_for(self, passages: int, most: float = math.inf) -> int:
        """`most` bounds only the default."""
        if self.epochs and not self.steps:
            return -(-self.epochs * passages // self.batch_size)
        return self.steps or round(min(30 * passages**STEP_GROWTH, most))

    @property
    def peak_rate(self) -> float:
        if self.learning_rate is not None:
            return self.learning_rate
        return 1e-3 if self.rank else 5e-5


@dataclass(frozen=True, kw_only=True)
class PredictSettings:
    order: str = ""  # All the labels, joined by commas. Default: from left to right.
    votes: int = 1  # Above 1, decode under this many type orders and keep the majority's entities.
    end_penalty: float = 3.0  # Taken from the end token's logit: more recall, less precision.
    # What an ensemble's members vote on: each "span", each "word" or, with `spans`, its "logits".
    voting: str = "span"
    threshold: float = 0.0  # The lowest score of an entity that is kept.

    def __post_init__(self) -> None:
        _one_of(("span", "word", "logits"), "predict.voting", self.voting)
        _at_least(1, "predict", votes=self.votes)
        _require(0 <= self.threshold <= 1, "predict.threshold must be between 0 and 1.")
        _require(not self.order or self.votes == 1, "Set predict.order or predict.votes, not both.")


@dataclass(frozen=True, kw_only=True)
class StudentSettings:
    """Of the small tagger that learns from the first one's labels on unlabelled text."""

    words: int = 40_000  # Of that text, at most.
    layers: int = 6

    def __post_init__(self) -> None:
        _at_least(1, "student", words=self.words, layers=self.layers)


@dataclass(frozen=True, kw_only=True)
class IclSettings:
    """Of `model.scheme="icl"`, which trains nothing: the shots are demonstrations in a prompt."""

    orders: int = 3  # Under which each demonstration is repeated, with `oada.augmentation`.
    # An OpenAI-compatible server's base URL. `model.backbone` is then its name for the model.
    endpoint: str = ""
    concurrency: int = 4  # Requests in flight.
    retries: int = 5
    timeout: float = 120.0  # Seconds for one request.

    def __post_init__(self) -> None:
        _at_least(1, "icl", orders=self.orders, concurrency=self.concurrency)
        _at_least(0, "icl", retries=self.retries)
        _require(self.timeout > 0, "icl.timeout must be above 0.")


@dataclass(frozen=True, kw_only=True)
class LogSettings:
    tensorboard: bool = False  # Write the metrics as TensorBoard scalars too.
    profile: bool = False  # Trace three training steps.


@dataclass(frozen=True, kw_only=True)
class Settings:
    seed: int = 0
    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    oada: OadaSettings = field(default_factory=OadaSettings)
    augment: AugmentSettings = field(default_factory=AugmentSettings)
    perturb: PerturbSettings = field(default_factory=PerturbSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    predict: PredictSettings = field(default_factory=PredictSettings)
    student: StudentSettings = field(default_factory=StudentSettings)
    icl: IclSettings = field(default_factory=IclSettings)
    log: LogSettings = field(default_factory=LogSettings)

    def __post_init__(self) -> None:
        _require(self.seed >= 0, "seed must be at least 0.")
        asks_for_orders = bool(self.predict.order) or self.predict.votes > 1
        _require(
            not asks_for_orders or (self.oada.augmentation and self.oada.instructions),
            "predict.order and predict.votes need oada.augmentation and oada.instructions.",
        )
        _require(
            not asks_for_orders or self.oada.factor == "type",
            "predict.order and predict.votes need oada.factor to be type.",
        )

    def but(self, changes: Mapping[str, Any]) -> "Settings":
        """With other values for some dotted keys."""
        values = asdict(self)
        for key, value in changes.items():
            section, _, name = key.rpartition(".")
            (values[section] if section else values)[name] = value
        return Settings.from_dict(values)

    def identity(self) -> dict[str, Any]:
        """The settings that can change a result, by dotted key."""
        flat = _flattened(asdict(self))
        unheeded: tuple[str, ...] = ("log.", "train.checkpoint_every", "train.remat")
        unheeded += ("icl.concurrency", "icl.retries", "icl.timeout")
        return {key: value for key, value in flat.items() if not key.startswith(unheeded)}

    @staticmethod
    def from_dict(values: Mapping[str, Any]) -> "Settings":
        return _build(Settings, values, "")


def _flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_section = isinstance(value, Mapping)
        flat |= _flattened(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat


def _build(section: Any, values: Mapping[str, Any], prefix: str) -> Any:
    types = {entry.name: entry.type for entry in fields(section)}
    for key in values:
        _require(key in types, f"{prefix}{key} is not a setting. Choose from: {', '.join(types)}.")
    return section(
        **{
            key: _build(types[key], value, f"{key}.") if is_dataclass(types[key]) else value
            for key, value in values.items()
        }
    )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise OadaError(message)


def _one_of(choices: Collection[str], key: str, value: str) -> None:
    _require(value in choices, f"{key} is {value!r}. Choose from: {', '.join(choices)}.")


def _at_least(minimum: int, section: str, **values: float | None) -> None:
    for key, value in values.items():
        _require(value is None or value >= minimum, f"{section}.{key} must be at least {minimum}.")
