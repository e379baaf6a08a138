"""Finds the command streams in a compiled model, each with the memory that the runtime will give it."""

from collections.abc import Iterator, Mapping, Sequence

from accelcheck.errors import CompilerFailure
from accelcheck_vela.origins import Origins, operator_numbers
from accelcheck_vela.stream.program import Buffer, Program
from accelcheck_vela.stream.spans import ARENA, CACHE, CONSTANTS, Span
from accelcheck_vela.tflite.graph import Graph, Operator, Tensor, short_name
from accelcheck_vela.tflite.model import NPU_OPERATOR


def programs(compiled: Sequence[Graph], source: Sequence[Graph] = (), database: str = "") -> list[Program]:
    """Without the source model and Vela's debug database, operations are not tied to layers."""
    found = [(graph, each) for graph in compiled for each in graph.operators if each.kind == NPU_OPERATOR]
    streams = operator_numbers(database)
    # The database numbers operators within their subgraph, and does not say which that is.
    if len(source) != 1 or len(streams) != len(found):
        return [_program(graph, operator, None, {}) for graph, operator in found]
    origins = Origins(source[0], streams)
    return [_program(*place, origins, numbers) for place, numbers in zip(found, streams, strict=True)]


def _program(graph: Graph, operator: Operator, origins: Origins | None, numbers: Mapping[int, int]) -> Program:
    if len(operator.inputs) < 4 or operator.inputs[0].data is None:
        raise CompilerFailure(f"{operator.label} lacks its command stream or one of its three regions")
    commands, constants, arena, cache, *inputs = operator.inputs

    def buffers(tensors: Sequence[Tensor]) -> Iterator[Buffer]:
        for tensor in (each for each in tensors if each.arena_offset is not None and each.size):
            span = Span(ARENA, (tensor.arena_offset or 0) - (arena.arena_offset or 0), tensor.size)
            yield Buffer(short_name(tensor.name), span, *(origins.of_tensor(tensor.name) if origins else ()))

    kept = (
        each for each in buffers(_needed_later(graph, operator)) if 0 <= each.span.low < each.span.high <= arena.size
    )
    layers = origins.operators if origins else {}
    return Program(
        payload=bytes(commands.data or b""),
        sizes={CONSTANTS: len(constants.data or b""), ARENA: arena.size, CACHE: cache.size},
        inputs=tuple(buffers(inputs)),
        outputs=tuple(buffers(operator.outputs)),
        kept=tuple(kept),
        layers={offset: layers[number] for offset, number in numbers.items() if number in layers},
    )


def _needed_later(graph: Graph, operator: Operator) -> list[Tensor]:
    made = [*graph.inputs, *(tensor for each in graph.operators[: operator.index] for tensor in each.outputs)]
    later = {*graph.outputs, *(tensor for each in graph.operators[operator.index + 1 :] for tensor in each.inputs)}
    return [tensor for tensor in made if tensor in later]
