"""One backbone, fine-tuned with OADA: once, or once for each member of an ensemble."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import cast

from oada_jax import devices
from oada_jax.cluster import from_leader
from oada_jax.data.language import warn_if_unsuited
from oada_jax.document import Document
from oada_jax.errors import OadaWarning
from oada_jax.models.encoder import Encoder
from oada_jax.models.params import Params, merge
from oada_jax.preprocessing.augmenters import Job, draw
from oada_jax.preprocessing.dependencies import by_depth, read_parses
from oada_jax.recipes.augmentation import augmented
from oada_jax.recipes.presets import RECIPE_THRESHOLD
from oada_jax.recipes.schedules import make_schedules, surest_orders, training_orders
from oada_jax.recipes.task import make_task
from oada_jax.schemes.candidates import CandidateScheme
from oada_jax.schemes.passages import SHORTEST_WINDOW, Passage
from oada_jax.schemes.registry import load_for_scheme
from oada_jax.schemes.scheme import Scheme
from oada_jax.settings import PredictSettings, Settings
from oada_jax.tagger import Tagger
from oada_jax.training.loop import TrainReport, train
from oada_jax.training.trainer import Trainer

_LAST_STEPS, _FITTED_LOSS = 20, 0.5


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
    passages = _passages(scheme, documents, pretokenized)
    params = final_params(scheme, trainer, passages, ensemble=bool(report.members))
    predict = _suited(settings.predict, report.losses[-_LAST_STEPS:])
    return Tagger(trainer.model, params, scheme, predict, history, report.members), report


def final_params(
    scheme: Scheme, trainer: Trainer, passages: Sequence[Passage], *, ensemble: bool = False
) -> Params:
    """Those of the trained tagger or, of an `ensemble`, those that its members share."""
    can_retype = trainer.settings.train.rank and "words" in trainer.frozen
    if not (isinstance(scheme, CandidateScheme) and can_retype):
        return trainer.frozen if ensemble else trainer.params
    # Retyping needs the backbone as it was, so the adapters stay beside its weights.
    adapted = merge(trainer.frozen, trainer.trained)
    weights = devices.replicate(trainer.model.frozen(adapted))
    retyper = scheme.fit_retyper(cast(Encoder, trainer.model), weights, passages)
    return (trainer.frozen if ensemble else adapted) | retyper


def _suited(settings: PredictSettings, last_losses: Sequence[float]) -> PredictSettings:
    """A model that has not fitted its lessons doubts its right entities too, so it keeps all.

    A threshold other than the recipes' is the user's choice, and stays.
    """
    if not (settings.threshold and last_losses and fmean(last_losses) > _FITTED_LOSS):
        return settings
    warnings.warn(
        "The model has not learned its training documents yet, and will miss many entities. "
        "Give it more steps, or a slower recipe.",
        OadaWarning,
        stacklevel=3,
    )
    return replace(settings, threshold=0.0) if settings.threshold == RECIPE_THRESHOLD else settings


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
    if settings.oada.parses:
        parses = from_leader(lambda: read_parses(Path(settings.oada.parses).expanduser()))
        own = ((d, scheme.passages(d, pretokenized=pretokenized)) for d in documents)
        given = [p for document, passages in own for p in by_depth(document, passages, parses)]
    window = max(SHORTEST_WINDOW, *(len(passage.tokens) for passage in given))
    scheme = kind(replace(task, window=min(window, task.window)), subwords, model.architecture)

    copies, members = settings.augment.copies, settings.train.members
    job = Job(task.names, settings.augment, copies * members, settings.seed, settings.model.dtype)
    variants = augmented(documents, job, workdir)
    seeds = [settings.seed * members + member for member in range(members)]
    datasets = [given + _passages(scheme, draw(variants, copies, s), pretokenized) for s in seeds]
    orders = training_orders(scheme, settings)
    if settings.oada.selection == "entropy":
        orders = surest_orders(scheme, settings, model, params, given)
    schedules = make_schedules(datasets, seeds, orders, scheme, params, settings)
    # By the given sentences alone, so that augmenters are compared at equal steps.
    steps = settings.train.steps_for(len(given), scheme.most_steps(given))
    criterion = scheme.criterion(model, settings)
    return scheme, Trainer(criterion, params, schedules, settings, steps, scheme.new_head)


def _passages(scheme: Scheme, documents: Sequence[Document], pretokenized: bool) -> list[Passage]:
    return [p for d in documents for p in scheme.passages(d, pretokenized=pretokenized)]
