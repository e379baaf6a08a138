"""The `command-stream` check."""

from collections.abc import Sequence

from accelcheck import Check
from accelcheck_vela.stream.commands import Undecodable
from accelcheck_vela.stream.operations import Wait
from accelcheck_vela.stream.program import Program
from accelcheck_vela.stream.verifier import verify

_MOST_FINDINGS = 5


def check_streams(graphs: Sequence[Sequence[Program]], expected_npu: str | None = None) -> tuple[Check, str]:
    """The verdict on each graph's streams, and a listing of their operations with every finding."""
    if not graphs:
        return Check.skipped("command-stream", "nothing runs on the NPU, so there is no command stream"), ""
    try:
        results = [result for programs in graphs for result in verify(programs, expected_npu)]
    except Undecodable as error:
        return Check.skipped("command-stream", str(error)), ""
    listing = "\n".join(f"Stream {number}, {each.listing()}" for number, each in enumerate(results))
    findings = [
        (f"stream {number}, " if len(results) > 1 else "") + result.describe(finding)
        for number, result in enumerate(results)
        for finding in result.findings
    ]
    if findings:
        shown = findings[:_MOST_FINDINGS]
        if len(findings) > _MOST_FINDINGS:
            shown.append(f"And {len(findings) - _MOST_FINDINGS} more, in the listing.")
        return Check("command-stream", "failed", "estimated", "\n".join(shown), findings=findings), listing
    count = sum(not isinstance(operation, Wait) for each in results for operation in each.operations)
    sound = f"no fault in the bounds, alignment, block dependencies, waits or data flow of {count:,} operations"
    return Check("command-stream", "passed", "estimated", sound), listing
