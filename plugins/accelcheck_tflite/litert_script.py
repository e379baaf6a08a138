"""Runs in a worker process, because LiteRT's kernels abort on some models."""

from functools import lru_cache
from importlib import metadata
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def version() -> str:
    return metadata.version("ai-edge-litert")


def check(model: bytes) -> None:
    """Raises if LiteRT's verifier refuses the file."""
    Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)


@lru_cache(maxsize=1)
def _ready(model: bytes, reference: bool) -> Any:
    kernels = OpResolverType.BUILTIN_REF if reference else OpResolverType.BUILTIN
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


def delegated(model: bytes) -> list[dict[str, list[int]]]:
    """The input and output tensors of each part of the graph that XNNPACK took."""
    nodes = _ready(model, False)._get_ops_details()
    parts = [each for each in nodes if each["op_name"] == "DELEGATE"]
    return [{side: [int(tensor) for tensor in each[side]] for side in ("inputs", "outputs")} for each in parts]


def run(model: bytes, inputs: list[Any], reference: bool, resume: bool) -> list[Any]:
    """Each array holds one invocation's tensor for each index of its first axis. Only `resume` keeps earlier state."""
    if not resume:
        _ready.cache_clear()
    interpreter = _ready(model, reference)
    sources, results = interpreter.get_input_details(), interpreter.get_output_details()
    outputs: list[list[Any]] = [[] for _ in results]
    for arrays in zip(*inputs, strict=True):
        for source, array in zip(sources, arrays, strict=True):
            interpreter.set_tensor(source["index"], np.reshape(array, source["shape"]))
        interpreter.invoke()
        for frames, result in zip(outputs, results, strict=True):
            frames.append(interpreter.get_tensor(result["index"]))
    return [np.stack(frames) for frames in outputs]
