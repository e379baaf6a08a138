"""Which operators Vela left on the CPU, and why."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain

from accelcheck.plugin import Placement
from accelcheck_tflite.graph import Graph, Operator
from accelcheck_tflite.model import NPU_OPERATOR

# As the default core words it, then the legacy core.
_REFUSALS = (
    re.compile(r"^Warning \(supported operators\) operator: (\w+), ofm: '(.*)'\nReason: ((?:.+\n){1,2})", re.MULTILINE),
    re.compile(r"^Warning: (?:Unsupported .*? for )?(\w+) '(.*)'.*on CPU instead\n - (.+\n(?:   .+\n)?)", re.MULTILINE),
    re.compile(r"^Info: (\w+) '(.*)' is (a CPU only op)$", re.MULTILINE),
)
_LONGEST_REASON = 300


def _reasons(log: str) -> dict[tuple[str, str], str]:
    found: dict[tuple[str, str], str] = {}
    for pattern in _REFUSALS:
        for match in pattern.finditer(log):
            kind, name, text = match.groups()
            lines = (re.sub(r";[^\s,)]+", "", line.strip()).rstrip(".") for line in text.splitlines())
            found.setdefault((kind, name), ". ".join(lines)[:_LONGEST_REASON])
    return found


def _reason(operator: Operator, reasons: Mapping[tuple[str, str], str]) -> str:
    """Vela names an operator after its output. It may refuse either half of one with a fused activation."""
    own = (operator.kind, operator.name), (operator.kind, f"{operator.name}_act")
    # For an operator with no output, Vela invents a name.
    related = (key for key in reasons if (key[1] == operator.name if operator.outputs else key[0] == operator.kind))
    return next((reasons[key] for key in chain(own, related) if key in reasons), "Vela gave no reason")


def place(source: Sequence[Graph], compiled: Sequence[Graph], log: str) -> dict[Operator, Placement]:
    """The compiled model says what is on the CPU. The log gives only the reasons."""
    operators = [each for graph in source for each in graph.operators]
    after = [each for graph in compiled for each in graph.operators]
    left = [each for each in after if each.kind != NPU_OPERATOR]
    # With no NPU operator, one that Vela optimised away was not offloaded either.
    on_cpu = _originals(left, operators) if len(left) < len(after) else operators
    reasons = _reasons(log)
    placements = {each: Placement(each.node, each.kind, offloaded=True) for each in operators}
    for each in on_cpu:
        placements[each] = Placement(each.node, each.kind, offloaded=False, reason=_reason(each, reasons))
    return placements


def _originals(left: Sequence[Operator], operators: Sequence[Operator]) -> list[Operator]:
    """Each operator of the compiled model as the source has it. Vela may rename an output, or add an operator."""
    unclaimed: dict[tuple[str, str], list[Operator]] = {}
    for each in operators:
        unclaimed.setdefault((each.kind, each.name), []).append(each)
    found, renamed = [], []
    for each in left:
        if same := unclaimed.get((each.kind, each.name)):
            found.append(same.pop(0))
        else:
            renamed.append(each)
    for each in renamed:
        alike = next((same for (kind, _), same in unclaimed.items() if kind == each.kind and same), [each])
        found.append(alike.pop(0))
    return found
