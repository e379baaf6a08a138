"""Ties each operation of a command stream to an operator of the source model, through Vela's debug database."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from accelcheck import CompilerFailure
from accelcheck_tflite.graph import Graph, Operator, Tensor
from accelcheck_vela.stream.program import SourceOperator

_SLIDING = {"CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"}
# Vela may do any other operator by choosing addresses, so that its readers see the bytes of the layer before it.
_COMPUTING = _SLIDING | {"TRANSPOSE_CONV", "FULLY_CONNECTED", "SOFTMAX", "ADD", "SUB", "MUL"}
_RESHAPING = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS"}
_READING_ALL = {"FULLY_CONNECTED", "SOFTMAX", "ADD", "SUB", "MUL"}


def _table(database: str, name: str) -> list[dict[str, str]]:
    # Not parsed as XML: Vela writes tensors' names and paths into the file unescaped.
    found = re.search(rf"""<table name=["']{name}["']>\s*<!\[CDATA\[(.*?)\]\]>""", database, re.DOTALL)
    return list(csv.DictReader(found[1].strip().splitlines())) if found else []


def operator_numbers(database: str) -> list[dict[int, int]]:
    """For each stream, the source operator of each command's offset."""
    try:
        sources = {row["id"]: int(row["ext_key"] or -1) for row in _table(database, "source")}
        origins = {row["id"]: sources.get(row["source_id"], -1) for row in _table(database, "optimised")}
        streams: dict[str, dict[int, int]] = {row["id"]: {} for row in _table(database, "cmdstream")}
        for row in _table(database, "queue"):
            streams[row["cmdstream_id"]][int(row["offset"])] = origins.get(row["optimised_id"], -1)
    except (KeyError, ValueError, TypeError, csv.Error) as error:
        raise CompilerFailure(f"Vela's debug database cannot be read: {error!r}") from None
    return list(streams.values())


class Origins:
    """The source model as layers: which may read which."""

    def __init__(self, graph: Graph, streams: Sequence[Mapping[int, int]]) -> None:
        self._graph = graph
        counts = Counter(tensor.name for tensor in graph.tensors)
        self._by_name = {tensor.name: tensor for tensor in graph.tensors if counts[tensor.name] == 1}
        self._layers: dict[Tensor, SourceOperator] = {
            tensor: SourceOperator(-1 - tensor.index, f"the input {tensor.name!r}") for tensor in graph.inputs
        }
        self._writers = {tensor: self._copiers(tensor) | {layer.number} for tensor, layer in self._layers.items()}
        self.operators: dict[int, SourceOperator] = {}
        scheduled = {number for stream in streams for number in stream.values()}
        for operator in graph.operators:
            sources = frozenset([operator.index]).union(*(self._writers.get(each, ()) for each in operator.inputs))
            layer = SourceOperator(
                operator.index, operator.label, sources, self._used(operator), self._at_origin(operator)
            )
            self.operators[operator.index] = layer
            computes = operator.kind in _COMPUTING and operator.index in scheduled
            for tensor in operator.outputs:
                self._layers[tensor] = layer
                self._writers[tensor] = self._copiers(tensor) | ({operator.index} if computes else sources)

    def _copiers(self, tensor: Tensor) -> frozenset[int]:
        """Vela may copy a tensor for a reshape, and give the copy to the tensor's other readers too."""
        found: set[int] = set()
        pending = [tensor]
        while pending:
            for each in self._graph.consumers[pending.pop()]:
                if each.kind in _RESHAPING and each.index not in found:
                    found.add(each.index)
                    pending += each.outputs
        return frozenset(found)

    def _at_origin(self, operator: Operator) -> bool:
        """Only of a strided window that the NPU does whole. Vela splits any other into parts, in any order."""
        if operator.kind not in _SLIDING or not hasattr(operator.options, "strideH") or not operator.inputs:
            return False
        options, (source, *others) = operator.options, operator.inputs
        dilated = any(getattr(options, f"dilation{axis}Factor", 1) != 1 for axis in "HW")
        grouped = operator.kind == "CONV_2D" and any(each.shape[-1:] != source.shape[-1:] for each in others[:1])
        whole = max(options.strideH, options.strideW) in (2, 3) and source.shape[:1] == (1,)
        producer = self._graph.producers.get(source)
        return whole and not dilated and not grouped and (producer is None or producer.kind in _COMPUTING)

    def _used(self, operator: Operator) -> bool:
        def whole(tensor: Tensor) -> bool:
            return tensor in self._graph.outputs or any(
                each.kind in _READING_ALL for each in self._graph.consumers[tensor]
            )

        return all(map(whole, operator.outputs))

    def of_tensor(self, name: str) -> tuple[SourceOperator | None, frozenset[int] | None]:
        """The layer that makes the tensor of this name, and the layers whose operations may write its bytes."""
        tensor = self._by_name.get(name)
        return (self._layers.get(tensor), self._writers.get(tensor)) if tensor else (None, None)
