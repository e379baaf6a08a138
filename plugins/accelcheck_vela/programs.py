"""Finds the command streams in a compiled model, each with the memory that the runtime will give it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from accelcheck import CompilerFailure
from accelcheck_tflite.graph import Graph, Operator, Tensor, short_name
from accelcheck_tflite.model import NPU_OPERATOR
from accelcheck_vela.origins import Origins, operator_numbers
from accelcheck_vela.stream.program import Buffer, Program
from accelcheck_vela.stream.spans import ARENA, CACHE, CONSTANTS, Span


def programs(compiled: Sequence[Graph], source: Sequence[Graph] = (), database: str = "") -> list[list[Program]]:
    """For each graph that has any. Without the source and Vela's debug database, operations are not tied to layers."""
    found = {graph: [each for each in graph.operators if each.kind == NPU_OPERATOR] for graph in compiled}
    streams = operator_numbers(database)
    # The database numbers operators within their subgraph, and before Vela 5.3 does not say which that is.
    tied = len(source) == 1 and len(streams) == sum(map(len, found.values()))
    origins, numbers = (Origins(source[0], streams), iter(streams)) if tied else (None, iter(()))
    return [
        [_program(graph, each, origins, next(numbers, {})) for each in found[graph]] for graph in found if found[graph]
    ]


def _program(graph: Graph, operator: Operator, origins: Origins | None, numbers: Mapping[int, int]) -> Program:
    if len(operator.inputs) < 4 or operator.inputs[0].data is None:
        raise CompilerFailure(f"{operator.label} lacks its command stream or one of its three regions")
    commands, constants, arena, cache, *inputs = operator.inputs

    def buffers(tensors: Sequence[Tensor]) -> Iterator[Buffer]:
        for tensor in tensors:
            if tensor.arena_offset is not None and tensor.size:
                span = Span(ARENA, tensor.arena_offset - (arena.arena_offset or 0), tensor.size)
                yield Buffer(short_name(tensor.name), span, *(origins.of_tensor(tensor.name) if origins else ()))

    def within_reach(tensors: Sequence[Tensor]) -> tuple[Buffer, ...]:
        # The region is only the start of the arena, and the CPU's tensors may lie beyond it.
        parts = ((each, max(each.span.low, 0), min(each.span.high, arena.size)) for each in buffers(tensors))
        return tuple(replace(each, span=Span(ARENA, low, high - low)) for each, low, high in parts if low < high)

    variables = [each for each in graph.tensors if each.is_variable]
    on_cpu = list(takewhile(lambda each: each.kind != NPU_OPERATOR, reversed(graph.operators[: operator.index])))
    layers = origins.operators if origins else {}
    return Program(
        payload=bytes(commands.data or b""),
        sizes={CONSTANTS: len(constants.data or b""), ARENA: arena.size, CACHE: cache.size},
        inputs=tuple(buffers(inputs)),
        outputs=tuple(buffers(operator.outputs)),
        kept=within_reach(_needed_later(graph, operator)),
        from_cpu=within_reach([*variables, *(tensor for each in reversed(on_cpu) for tensor in each.outputs)]),
        layers={offset: layers[number] for offset, number in numbers.items() if number in layers},
    )


def _needed_later(graph: Graph, operator: Operator) -> list[Tensor]:
    made = [*graph.inputs, *(tensor for each in graph.operators[: operator.index] for tensor in each.outputs)]
    later = {*graph.outputs, *(tensor for each in graph.operators[operator.index + 1 :] for tensor in each.inputs)}
    return [tensor for tensor in made if tensor in later]
