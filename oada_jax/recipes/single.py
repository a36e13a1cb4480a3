"""One model, fine-tuned with OADA."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oada_jax.document import Document, labels_of
from oada_jax.errors import OadaError
from oada_jax.models.neighbours import nearest_tokens
from oada_jax.models.params import Params
from oada_jax.models.pretrained import load_backbone
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, type_orders
from oada_jax.preprocessing.perturbations import Perturber
from oada_jax.schemes.labels import label_names
from oada_jax.schemes.passages import SHORTEST_WINDOW, Passage
from oada_jax.schemes.text import Task, TextScheme
from oada_jax.settings import Settings
from oada_jax.tagger import Tagger, decoding_orders
from oada_jax.training.loop import Trainer, TrainReport, train
from oada_jax.training.schedule import Schedule

MOST_LABELS = 250


def fit(
    documents: Sequence[Document],
    settings: Settings,
    *,
    pretokenized: bool = False,
    workdir: Path | None = None,
) -> tuple[Tagger, TrainReport]:
    scheme, trainer = prepare(documents, settings, pretokenized=pretokenized)
    report = train(trainer, settings, workdir)
    backbone = settings.model.backbone
    history = {
        "backbone": Path(backbone).name if Path(backbone).expanduser().is_dir() else backbone,
        "documents": len(documents),
        "entities": Counter(e.label for document in documents for e in document.entities),
        "losses": [round(loss, 4) for loss in trainer.losses],
    }
    return Tagger(trainer.model, trainer.params, scheme, settings.predict, history), report


def prepare(
    documents: Sequence[Document], settings: Settings, *, pretokenized: bool
) -> tuple[TextScheme, Trainer]:
    task = make_task(documents, settings)
    decoding_orders(tuple(task.names), settings.predict)  # Fails now rather than after training.
    model, params, subwords = load_backbone(settings.model.backbone, settings.model.dtype)
    scheme = TextScheme(task, subwords, model.architecture)
    passages = [p for d in documents for p in scheme.passages(d, pretokenized=pretokenized)]
    window = max(SHORTEST_WINDOW, *(len(passage.tokens) for passage in passages))
    scheme = TextScheme(
        replace(task, window=min(window, task.window)), subwords, model.architecture
    )
    schedule = make_schedule(passages, scheme, params, settings)
    steps = settings.train.steps_for(schedule.passages)
    return scheme, Trainer(model, params, schedule, settings, steps)


def make_task(documents: Sequence[Document], settings: Settings) -> Task:
    labels = labels_of(documents)
    if not labels:
        raise OadaError("The training documents have no entities to learn from.")
    if len(labels) > MOST_LABELS:
        raise OadaError(
            f"The training documents have {len(labels)} labels, and the limit is {MOST_LABELS}. "
            f"Are these all meant as labels: {', '.join(labels[:5])}, ...?"
        )
    return Task(
        names=label_names(labels, settings.model.label_names),
        nested=any(document.has_overlaps for document in documents),
        instructions=settings.oada.instructions,
    )


def make_schedule(
    passages: Sequence[Passage], scheme: TextScheme, params: Params, settings: Settings
) -> Schedule:
    """Every passage under every order: the augmented dataset, made as it is needed."""
    orders = [LEFT_TO_RIGHT]
    if settings.oada.augmentation:
        orders += type_orders(scheme.labels, settings.seed, settings.oada.permutations)
    neighbours = {}
    if settings.perturb.swap:
        tokens = (token for passage in passages for token in passage.tokens)
        neighbours = nearest_tokens(tokens, params["vocabulary"]["embedding"], scheme.subwords)
    perturb = Perturber(passages, neighbours, settings.perturb)
    return Schedule(
        lambda passage, order, random: scheme.pair(
            perturb(passages[passage], random), orders[order]
        ),
        passages=len(passages),
        variants=len(orders),
        batch_size=settings.train.batch_size,
        seed=settings.seed,
    )
