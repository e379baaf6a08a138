"""Our own versions of operators, for those that onnx's evaluator gets wrong, rounds to float32 or runs slowly.

A kernel takes the node and its operands, with None for one that is left out. It gives one array, or a tuple of all the
outputs that the operator can have. Its float operands are all float32 or all float64, and it computes in that type.
"""

from collections.abc import Callable

from accelcheck.golden.kernels import (
    attention,
    elementwise,
    indexing,
    layout,
    normalization,
    pooling,
    products,
    recurrent,
    reductions,
    resizing,
    sampling,
)
from accelcheck.ir.values import Array

KERNELS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    **attention.KERNELS,
    **elementwise.KERNELS,
    **indexing.KERNELS,
    **layout.KERNELS,
    **normalization.KERNELS,
    **pooling.KERNELS,
    **products.KERNELS,
    **recurrent.KERNELS,
    **reductions.KERNELS,
    **resizing.KERNELS,
    **sampling.KERNELS,
}
