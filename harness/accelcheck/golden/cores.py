"""Spreads golden's chunks of frames over the processor's cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from accelcheck.ir.graph import Graph

_MOST_THREADS = 8
# On smaller tensors, threads only wait for the interpreter.
_LEAST_ELEMENTS = 1 << 16


@cache
def _controller() -> Any:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Its own threads gain little on our small products, and on a busy machine they spin for many times as long."""
    return _controller().limit(limits=1, user_api="blas")


def in_parallel[T, R](graph: Graph, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results in order. Each item evaluates one chunk of `graph`, with numpy's warnings off."""

    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):
            # numpy copies a broadcast operand that is shorter than its buffer again and again.
            np.setbufsize(1024)
            return work(item)

    # pytest's workers already use every core.
    cores = 1 if "PYTEST_XDIST_WORKER" in os.environ else os.process_cpu_count() or 1
    threads = min(cores, _MOST_THREADS, len(items))
    with one_blas_thread():
        if threads < 2 or not (graph.rowwise or _is_large(graph)):
            return [quietly(item) for item in items]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(quietly, items, buffersize=2 * threads))


def _is_large(graph: Graph) -> bool:
    return any(np.prod(tensor.shape) >= _LEAST_ELEMENTS for tensor in graph.tensors.values())
