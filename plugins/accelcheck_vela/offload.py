"""Which operators Vela left on the CPU, and why."""

import re
from collections.abc import Sequence

from accelcheck.checks.offload import Placement
from accelcheck_vela.tflite.graph import Graph, Operator, short_name
from accelcheck_vela.tflite.model import NPU_OPERATOR

# As the default core words it, then the legacy core.
_REFUSALS = (
    re.compile(r"^Warning \(supported operators\) operator: (\w+), ofm: '(.*)'\nReason: ((?:.+\n){1,2})", re.MULTILINE),
    re.compile(r"^Warning: (?:Unsupported .*? for )?(\w+) '(.*)'.*on CPU instead\n - (.+\n(?:   .+\n)?)", re.MULTILINE),
    re.compile(r"^Info: (\w+) '(.*)' is (a CPU only op)$", re.MULTILINE),
)
_LONGEST_REASON = 300


def _reasons(log: str) -> dict[tuple[str, str], str]:
    found: dict[tuple[str, str], str] = {}
    for kind, name, text in (match.groups() for pattern in _REFUSALS for match in pattern.finditer(log)):
        lines = (re.sub(r";[^\s,)]+", "", line.strip()).rstrip(".") for line in text.splitlines())
        found.setdefault((kind, name), ". ".join(lines)[:_LONGEST_REASON])
    return found


def place(source: Sequence[Graph], compiled: Sequence[Graph], log: str) -> dict[Operator, Placement]:
    """The compiled model says what is on the CPU. The log gives only the reasons."""
    operators = [each for graph in source for each in graph.operators]
    after = [each for graph in compiled for each in graph.operators]
    left = [each for each in after if each.kind != NPU_OPERATOR]
    # With no NPU operator, one that Vela optimised away was not offloaded either.
    on_cpu = _originals(left, operators) if len(left) < len(after) else operators
    reasons = _reasons(log)
    by_name = {name: reason for (_, name), reason in reasons.items()}
    placements = {each: Placement(short_name(each.name), each.kind, offloaded=True) for each in operators}
    for each in on_cpu:
        reason = reasons.get((each.kind, each.name)) or by_name.get(each.name, "Vela gave no reason")
        placements[each] = Placement(short_name(each.name), each.kind, offloaded=False, reason=reason)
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
