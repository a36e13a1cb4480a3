"""The settings behind `oada fit --recipe`. They are the same for every corpus."""

from collections.abc import Sequence
from typing import Any

from oada_jax.data.language import MULTILINGUAL, foreign_language
from oada_jax.errors import OadaError
from oada_jax.settings import Settings

ENGLISH = "FacebookAI/roberta-base"
RECIPES: dict[str, dict[str, Any]] = {
    "fast": {"train.steps": 120},
    "balanced": {},
    "best": {"train.members": 3},
}
# An entity raises the expected F1 only if its chance of being right is over half of that F1.
RECIPE_THRESHOLD = 0.3
SUITING_SCHEME: dict[str, dict[str, Any]] = {
    "spans": {
        "perturb.shortest_cropped": 16,
        "predict.voting": "logits",
        "predict.threshold": RECIPE_THRESHOLD,
    },
    "slots": {"train.head_speedup": 5.0, "predict.end_penalty": 0.0},
    # `exact` would score each rival ordering with the whole stack, and a mask for each token.
    "unilm": {"oada.assignment": "hungarian"},
}
# At the adapters' rate, a head for many labels learns too little in so few steps.
_FAST_SPANS = {"train.head_speedup": 10.0}
_STUDENT = {
    "model.retyping": False,
    "train.epochs": 2,
    "train.batch_size": 16,
    # Its many lessons need less noise.
    "perturb.crop": 0.0,
    "perturb.erase": 0.0,
    "perturb.join": 0.0,
    "perturb.swap": 0.2,
}


def recipe_settings(name: str, backbone: str = ENGLISH, scheme: str = "spans") -> Settings:
    if name not in RECIPES:
        raise OadaError(f"The recipe is {name!r}. Choose from: {', '.join(RECIPES)}.")
    changes = {"model.backbone": backbone, "model.scheme": scheme, **RECIPES[name]}
    changes |= SUITING_SCHEME.get(scheme, {})
    if (name, scheme) == ("fast", "spans"):
        changes |= _FAST_SPANS
    return Settings().but(changes)


def default_backbone(texts: Sequence[str]) -> str:
    return MULTILINGUAL if foreign_language(texts) else ENGLISH


def student_settings(teacher: Settings, backbone: str) -> Settings:
    kept = {"seed": teacher.seed, "model.dtype": teacher.model.dtype}
    changes = _STUDENT | kept | {"model.layers": teacher.student.layers}
    return recipe_settings("balanced", backbone).but(changes)
