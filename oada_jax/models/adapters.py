"""Low-rank adapters (LoRA; Hu et al., 2021): a dense layer computes with `weight + upᵀ down`.

Training only these leaves the weights fixed, so they need no gradient and no optimiser state, and
can run in int8.
"""

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from oada_jax.models.params import Params


def new_adapters(params: Params, rank: int, seed: int) -> Params:
    """One for each dense layer. They start by changing nothing."""
    random, adapters = np.random.default_rng([seed, 4]), {}
    for (*layer, name), weight in sorted(flatten_dict(params).items()):
        if name == "weight":
            outputs, inputs = weight.shape
            down = random.standard_normal((rank, inputs), np.float32) / np.float32(inputs**0.5)
            adapters[*layer, "adapter_down"] = down
            adapters[*layer, "adapter_up"] = np.zeros((rank, outputs), np.float32)
    return unflatten_dict(adapters)


def switched_off(params: Params) -> Params:
    """The pretrained model, in parameters of the same shapes."""
    return jax.tree.map_with_path(
        lambda path, x: 0 * x if getattr(path[-1], "key", "") == "adapter_up" else x, params
    )


def fold_adapters(params: Params) -> Params:
    """Plain parameters that compute the same, on the host."""
    flat = flatten_dict(params)
    for layer in [path[:-1] for path in flat if path[-1] == "adapter_up"]:
        up, down = (flat.pop((*layer, name)) for name in ("adapter_up", "adapter_down"))
        flat[*layer, "weight"] = np.asarray(_folded(flat[*layer, "weight"], up, down))
    return unflatten_dict(flat)


@jax.jit
def _folded(weight: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    return weight + up.T @ down
