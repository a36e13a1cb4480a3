"""Dense layers in 8 bits, for weights that do not change: twice bfloat16's rate on a CPU.

Weights have a scale for each output, and activations one for each token, so a token's result does
not depend on its batch. Activations are unsigned: x86's VNNI multiplies only unsigned by signed
bytes, and XLA runs signed by signed slower than bfloat16.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int8, Int32

_LARGEST, _ZERO = 127, 128


class Int8Weight(NamedTuple):
    values: Int8[Array, "outputs inputs"]
    scales: Float[Array, "outputs"]
    row_sums: Int32[Array, "outputs"]
    column_sums: Int32[Array, "inputs"]


@jax.jit
def quantize(weight: Float[Array, "outputs inputs"]) -> Int8Weight:
    scales = _row_scales(weight)
    values = jnp.round(weight / scales[:, None])
    row_sums, column_sums = (values.sum(axis).astype(jnp.int32) for axis in (1, 0))
    return Int8Weight(values.astype(jnp.int8), scales, row_sums, column_sums)


@jax.custom_vjp
def int8_matmul(
    x: Float[Array, "tokens inputs"], weight: Int8Weight
) -> Float[Array, "tokens outputs"]:
    """`x @ weight.T`. The gradient passes straight through the rounding of `x`."""
    return _contract(x, weight.values, weight.row_sums, axis=1) * weight.scales


int8_matmul.defvjp(
    lambda x, weight: (int8_matmul(x, weight), weight),
    lambda weight, cotangent: (
        _contract(cotangent * weight.scales, weight.values, weight.column_sums, axis=0),
        None,
    ),
)


def _contract(x: Array, values: Array, sums: Array, *, axis: int) -> Array:
    scales = _row_scales(x)[:, None]
    unsigned = (x * (1 / scales) + (_ZERO + 0.5)).astype(jnp.uint8)
    product = jax.lax.dot_general(
        unsigned,
        values,
        (((1,), (axis,)), ((), ())),
        # Without a named algorithm, JAX widens operands of different types.
        precision=jax.lax.DotAlgorithmPreset.DEFAULT,
        preferred_element_type=jnp.int32,
    )
    return (product - _ZERO * sums) * scales


def _row_scales(x: Float[Array, "rows columns"]) -> Float[Array, "rows"]:
    return jnp.maximum(jnp.max(jnp.abs(x), axis=1) / _LARGEST, 1e-30)
