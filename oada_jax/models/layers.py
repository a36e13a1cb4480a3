"""Position-wise layers shared by every backbone."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from oada_jax.models.architecture import Architecture
from oada_jax.models.dropout import Dropout
from oada_jax.models.int8 import Int8Weight, int8_matmul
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
        return self.child(Norm, name)(x)

    @nn.nowrap
    def given(self, name: str, initializer: Callable[..., Array], shape: tuple[int, ...]) -> Any:
        """`self.param` without its shape check, which is slow and refuses an `Int8Weight`."""
        if self.has_variable("params", name):
            return self.get_variable("params", name)
        return self.param(name, initializer, shape)

    @nn.nowrap
    def place(self, name: str = "") -> str:
        return "/".join((*self.path, name))


class Dense(Layer):
    outputs: int = 0

    @nn.compact
    def __call__(self, x: Float[Array, "tokens inputs"]) -> Float[Array, "tokens outputs"]:
        random = nn.initializers.lecun_normal(in_axis=1, out_axis=0)
        weight = self.given("weight", random, (self.outputs, x.shape[-1]))
        if isinstance(weight, Int8Weight):
            y = int8_matmul(x, weight)
        else:
            y = matmul(x, weight, transpose_right=True, dtype=self.dtype)
        if self.has_variable("params", "adapter_up"):
            down, up = (self.variables["params"][f"adapter_{end}"] for end in ("down", "up"))
            y += matmul(matmul(x, down, transpose_right=True), up)
        if self.architecture.biases:
            y += self.given("bias", nn.initializers.zeros, (self.outputs,))
        return y


class Norm(Layer):
    """Layer norm, or RMS norm in a backbone without biases."""

    @nn.compact
    def __call__(self, x: Float[Array, "tokens width"]) -> Float[Array, "tokens width"]:
        shape = self.architecture
        if shape.biases:
            x -= x.mean(axis=1, keepdims=True)
        x *= jax.lax.rsqrt((x * x).mean(axis=1, keepdims=True) + shape.norm_epsilon)
        x *= self.given("scale", nn.initializers.ones, (shape.width,))
        return x + self.given("bias", nn.initializers.zeros, (shape.width,)) if shape.biases else x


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
