"""Position-wise layers shared by every backbone."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from oada_jax.models.architecture import Architecture
from oada_jax.models.dropout import Dropout
from oada_jax.models.matmul import matmul

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    # jax.nn.gelu's exact form goes through erfc, at over twice the cost.
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": jax.nn.gelu,
}


class Layer(nn.Module):
    """What every module is told: the backbone's shape, and the dtype of matmul operands."""

    architecture: Architecture
    dtype: str = "float32"

    @nn.nowrap
    def child(self, module: type["Layer"], name: str, **fields: object) -> "Layer":
        return module(self.architecture, self.dtype, name=name, **fields)  # type: ignore[arg-type]

    @nn.nowrap
    def dense(self, name: str, x: Float[Array, "tokens _"], outputs: int) -> Array:
        return Dense(self.architecture, self.dtype, outputs, name=name)(x)

    @nn.nowrap
    def norm(self, name: str, x: Float[Array, "tokens width"]) -> Float[Array, "tokens width"]:
        norm = nn.LayerNorm if self.architecture.biases else nn.RMSNorm
        return norm(self.architecture.norm_epsilon, use_fast_variance=False, name=name)(x)

    @nn.nowrap
    def place(self, name: str = "") -> str:
        return "/".join((*self.path, name))


class Dense(Layer):
    outputs: int = 0

    @nn.compact
    def __call__(self, x: Float[Array, "tokens inputs"]) -> Float[Array, "tokens outputs"]:
        shape = (self.outputs, x.shape[-1])
        weight = self.param("weight", nn.initializers.lecun_normal(in_axis=1, out_axis=0), shape)
        y = matmul(x, weight, transpose_right=True, dtype=self.dtype)
        if self.architecture.biases:
            y += self.param("bias", nn.initializers.zeros, (self.outputs,), jnp.float32)
        return y


class FeedForward(Layer):
    @nn.compact
    def __call__(
        self, x: Float[Array, "tokens width"], dropout: Dropout
    ) -> Float[Array, "tokens width"]:
        shape = self.architecture
        hidden = ACTIVATIONS[shape.activation](self.dense("up", x, shape.feed_forward_width))
        if shape.gated:
            hidden *= self.dense("gate", x, shape.feed_forward_width)
        return self.dense("down", dropout(hidden, self.place()), shape.width)
