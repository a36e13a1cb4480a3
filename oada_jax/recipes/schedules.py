"""What each member trains on: every passage, perturbed, under each of some orders."""

from collections.abc import Sequence

from oada_jax.cluster import from_leader
from oada_jax.errors import OadaError
from oada_jax.models.neighbours import nearest_tokens
from oada_jax.models.network import Network
from oada_jax.models.params import Params, merge
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, POSITIONS, Order, type_orders
from oada_jax.preprocessing.perturbations import Perturber
from oada_jax.schemes.passages import Passage
from oada_jax.schemes.scheme import Scheme
from oada_jax.schemes.text import TextScheme
from oada_jax.settings import Settings
from oada_jax.training.likelihoods import mean_entropies
from oada_jax.training.schedule import Schedule


def training_orders(scheme: Scheme, settings: Settings) -> list[Order]:
    if not (settings.oada.augmentation and scheme.has_orders):
        return [LEFT_TO_RIGHT]
    keys = POSITIONS if settings.oada.factor == "position" else scheme.labels
    return [LEFT_TO_RIGHT, *type_orders(keys, settings.seed, settings.oada.permutations)]


def surest_orders(
    scheme: Scheme, settings: Settings, model: Network, params: Params, passages: Sequence[Passage]
) -> list[Order]:
    """Out of the default's orders, those whose targets the pretrained model doubts least."""
    if not (isinstance(scheme, TextScheme) and isinstance(model, Seq2Seq)):
        raise OadaError(f"oada.selection=entropy needs a decoder, which {scheme.name} lacks.")
    first, *orders = training_orders(scheme, settings.but({"oada.permutations": None}))
    sets = [[scheme.example(passage, order) for passage in passages] for order in orders]
    entropies = mean_entropies(model, merge(params, scheme.new_head(0)), sets) if sets else []
    ranked = [order for _, order in sorted(zip(entropies, orders, strict=True))]
    return from_leader(lambda: [first, *ranked[: settings.oada.permutations]])


def make_schedules(
    datasets: Sequence[Sequence[Passage]],
    seeds: Sequence[int],
    orders: Sequence[Order],
    scheme: Scheme,
    params: Params,
    settings: Settings,
) -> list[Schedule]:
    """For each dataset, every passage under every order, made as it is needed."""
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

    return list(map(schedule, datasets, seeds, strict=True))
