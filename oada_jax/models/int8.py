"""Dense layers in 8 bits, for weights that do not change: a CPU's fastest matmul.

Weights have a scale for each output, and activations one for each token, so a token's result does
not depend on its batch. XLA's fast kernel takes unsigned activations with VNNI, and signed ones
with plain AVX2. Both give the same integers.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int8, Int32

from oada_jax.runtime import cpu_flags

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
    if "avx512_vnni" in cpu_flags():
        product = _integer_product(unsigned, values, axis) - _ZERO * sums
    else:
        product = _integer_product((unsigned ^ _ZERO).view(jnp.int8), values, axis)
    return product * scales


def _integer_product(rounded: Array, values: Array, axis: int) -> Array:
    return jax.lax.dot_general(
        rounded,
        values,
        (((1,), (axis,)), ((), ())),
        # Without a named algorithm, JAX widens operands of different types.
        precision=jax.lax.DotAlgorithmPreset.DEFAULT,
        preferred_element_type=jnp.int32,
    )


def _row_scales(x: Float[Array, "rows columns"]) -> Float[Array, "rows"]:
    return jnp.maximum(jnp.max(jnp.abs(x), axis=1) / _LARGEST, 1e-30)
