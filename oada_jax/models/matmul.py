"""The one matmul: operands in a given dtype and float32 accumulation, forwards and backwards.

Left to autodiff, the backward matmuls would take float32 operands, in layouts for which XLA's CPU
backend has no fast kernel.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float


def matmul(
    left: Float[Array, "*batch rows inner"],
    right: Float[Array, "*batch _ _"],
    *,
    transpose_right: bool = False,
    dtype: str = "float32",
) -> Float[Array, "*batch rows columns"]:
    return _matmul(left, right, transpose_right, dtype)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _matmul(left: Array, right: Array, transpose_right: bool, dtype: str) -> Array:
    batch = tuple(range(left.ndim - 2))
    inner = (left.ndim - 1,), (right.ndim - (1 if transpose_right else 2),)
    left, right = left.astype(dtype), right.astype(dtype)
    return jax.lax.dot_general(left, right, (inner, (batch, batch)), None, jnp.float32)


def _forward(
    left: Array, right: Array, transpose_right: bool, dtype: str
) -> tuple[Array, tuple[Array, Array]]:
    operands = left.astype(dtype), right.astype(dtype)
    return _matmul(*operands, transpose_right, dtype), operands


def _backward(
    transpose_right: bool, dtype: str, operands: tuple[Array, Array], cotangent: Array
) -> tuple[Array, Array]:
    left, right = operands
    cotangent = cotangent.astype(dtype)
    first, second = (cotangent, left) if transpose_right else (left, cotangent)
    return (
        _matmul(cotangent, right, not transpose_right, dtype),
        _matmul(row_major(first.mT), second, False, dtype),
    )


_matmul.defvjp(_forward, _backward)


def row_major(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Makes a transpose move the data. Given only a new layout, a CPU matmul runs 3x slower."""
    if jax.default_backend() != "cpu":
        return x
    return with_layout_constraint(x, Layout(major_to_minor=tuple(range(x.ndim))))
