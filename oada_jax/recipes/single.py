"""One backbone, fine-tuned with OADA: once, or once for each member of an ensemble."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import cast

from oada_jax import devices
from oada_jax.data.language import warn_if_unsuited
from oada_jax.document import Document, in_layers, labels_of
from oada_jax.errors import OadaError
from oada_jax.models.encoder import Encoder
from oada_jax.models.neighbours import nearest_tokens
from oada_jax.models.params import Params, merge
from oada_jax.preprocessing.augmenters import Job, draw
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, type_orders
from oada_jax.preprocessing.perturbations import Perturber
from oada_jax.recipes.augmentation import augmented
from oada_jax.schemes.labels import label_names
from oada_jax.schemes.passages import SHORTEST_WINDOW, Passage
from oada_jax.schemes.registry import load_for_scheme
from oada_jax.schemes.scheme import Scheme, Task
from oada_jax.schemes.spans import SpanScheme
from oada_jax.settings import Settings
from oada_jax.tagger import Tagger
from oada_jax.training.loop import TrainReport, train
from oada_jax.training.schedule import Schedule
from oada_jax.training.trainer import Trainer

MOST_LABELS = 250


def fit(
    documents: Sequence[Document],
    settings: Settings,
    *,
    pretokenized: bool = False,
    workdir: Path | None = None,
) -> tuple[Tagger, TrainReport]:
    warn_if_unsuited(settings.model.backbone, [document.text for document in documents])
    scheme, trainer = prepare(documents, settings, pretokenized=pretokenized, workdir=workdir)
    report = train(trainer, workdir)
    backbone = settings.model.backbone
    history = {
        "backbone": Path(backbone).name if Path(backbone).expanduser().is_dir() else backbone,
        "documents": len(documents),
        "entities": Counter(e.label for document in documents for e in document.entities),
        "losses": [round(loss, 4) for loss in report.losses[: trainer.steps]],
    }
    if isinstance(scheme, SpanScheme) and settings.train.rank and "words" in trainer.frozen:
        # Retyping needs the backbone as it was, so the adapters stay beside its weights.
        adapted = merge(trainer.frozen, trainer.trained)
        passages = _passages(scheme, documents, pretokenized)
        weights = devices.replicate(trainer.model.frozen(adapted))
        retyper = scheme.fit_retyper(cast(Encoder, trainer.model), weights, passages)
        params = (trainer.frozen if report.members else adapted) | retyper
    else:
        params = trainer.frozen if report.members else trainer.params
    return Tagger(trainer.model, params, scheme, settings.predict, history, report.members), report


def prepare(
    documents: Sequence[Document],
    settings: Settings,
    *,
    pretokenized: bool,
    workdir: Path | None = None,
) -> tuple[Scheme, Trainer]:
    task = make_task(documents, settings)
    kind, (model, params, subwords) = load_for_scheme(settings.model)
    model = model.clone(remat=settings.train.remat)
    scheme = kind(task, subwords, model.architecture)
    scheme.orders(settings.predict)  # Fails now rather than after training.

    given = _passages(scheme, documents, pretokenized)
    window = max(SHORTEST_WINDOW, *(len(passage.tokens) for passage in given))
    scheme = kind(replace(task, window=min(window, task.window)), subwords, model.architecture)

    copies, members = settings.augment.copies, settings.train.members
    job = Job(task.names, settings.augment, copies * members, settings.seed, settings.model.dtype)
    variants = augmented(documents, job, workdir)
    seeds = [settings.seed * members + member for member in range(members)]
    datasets = [given + _passages(scheme, draw(variants, copies, s), pretokenized) for s in seeds]
    schedules = make_schedules(datasets, seeds, scheme, params, settings)
    # By the given sentences alone, so that augmenters are compared at equal steps.
    steps = settings.train.steps_for(len(given))
    criterion = scheme.criterion(model, settings)
    return scheme, Trainer(criterion, params, schedules, settings, steps, scheme.new_head)


def make_task(documents: Sequence[Document], settings: Settings) -> Task:
    labels = labels_of(documents)
    if not labels:
        raise OadaError("The training documents have no entities to learn from.")
    if len(labels) > MOST_LABELS:
        raise OadaError(
            f"The training documents have {len(labels)} labels, and the limit is {MOST_LABELS}. "
            f"Are these all meant as labels: {', '.join(labels[:5])}, ...?"
        )
    nested = any(document.has_overlaps for document in documents)
    if nested and settings.predict.voting == "word":
        raise OadaError("Some entities overlap, so predict.voting must be span.")
    return Task(
        names=label_names(labels, settings.model.label_names),
        nested=nested,
        instructions=settings.oada.instructions,
        layers=max(len(in_layers(document.entities)) for document in documents),
        touching=sorted({label for document in documents for label in _touching(document)}),
    )


def _touching(document: Document) -> Iterator[str]:
    for layer in in_layers(document.entities):
        for left, right in pairwise(layer):
            if left.label == right.label and not document.text[left.end : right.start].strip():
                yield left.label


def _passages(scheme: Scheme, documents: Sequence[Document], pretokenized: bool) -> list[Passage]:
    return [p for d in documents for p in scheme.passages(d, pretokenized=pretokenized)]


def make_schedules(
    datasets: Sequence[Sequence[Passage]],
    seeds: Sequence[int],
    scheme: Scheme,
    params: Params,
    settings: Settings,
) -> list[Schedule]:
    """For each dataset, every passage under every order, made as it is needed."""
    orders = [LEFT_TO_RIGHT]
    if settings.oada.augmentation and scheme.has_orders:
        orders += type_orders(scheme.labels, settings.seed, settings.oada.permutations)
    neighbours = {}
    if settings.perturb.swap:
        tokens = (token for passages in datasets for p in passages for token in p.tokens)
        neighbours = nearest_tokens(tokens, params["vocabulary"]["embedding"], scheme.subwords)

    def schedule(passages: Sequence[Passage], seed: int) -> Schedule:
        perturb = Perturber(passages, neighbours, settings.perturb)
        return Schedule(
            lambda passage, order, random: scheme.example(
                perturb(passages[passage], random), orders[order]
            ),
            passages=len(passages),
            variants=len(orders),
            batch_size=settings.train.batch_size,
            seed=seed,
        )

    return list(map(schedule, datasets, seeds))
