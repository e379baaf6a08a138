"""Tries smaller and smaller cases, and keeps each that fails as the first did."""

import hashlib
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from accelcheck.errors import BadInput, CompilerFailure
from accelcheck.flow.build import Build
from accelcheck.golden.undefined import undefined_elements
from accelcheck.ir.frames import Frames, frame_count, storable
from accelcheck.models.lowering import standard_model
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.reduction.case import Case
from accelcheck.results.check import Check


@dataclass(frozen=True)
class Failure:
    check: str
    message: str
    outputs: Frames | None = None
    frame: int | None = None
    """The first that was wrong."""
    is_drift: bool = False
    """Whether each frame passed alone, and they failed together or by one layer."""

    @property
    def kind(self) -> tuple[str, str]:
        """What must stay the same: the check, and for a compiler's error its words, without names and numbers."""
        if self.check == "compile":
            telling = next((line for line in self.message.splitlines() if "error:" in line), self.message)
            return self.check, re.sub(
                r"'[^']*'|\"[^\"]*\"|<.*>|\[.*\]|\(.*\)|\S*[\d/]\S*|\s", "", telling.partition("\n")[0]
            )
        if self.message.startswith("vacuous"):
            return self.check, "vacuous"
        has_wrong_values = self.frame is not None or self.is_drift
        return self.check, "shape" if self.check == "outputs" and not has_wrong_values else ""

    def repeats(self, earlier: Failure) -> bool:
        """A drift may turn into a wrong frame, which is plainer to see, but not the other way."""
        return self.kind == earlier.kind and (earlier.is_drift or not self.is_drift)


@dataclass(frozen=True)
class Reduced:
    original: Case
    case: Case
    failure: Failure
    attempts: int
    finished: bool
    """False if the time ran out first."""


def reduce(
    model: OnnxModel,
    frames: Frames,
    compile: Callable[[OnnxModel], Build],
    *,
    time_limit: float = math.inf,
    on_progress: Callable[[Case], None] = lambda case: None,
    **run_options: Any,
) -> Reduced | None:
    """None if nothing fails. `compile` is the `compile` of a Bench; `run_options` go to `Build.run`."""
    attempt = partial(_failures, compile, run_options)
    if not (found := attempt(model, frames)):
        return None
    search = _Search(Case.of(model, frames), found[0], attempt, time.monotonic() + time_limit, on_progress)
    original = search.case
    original.declare_outputs()
    try:
        search.run()
    except TimeoutError:
        return Reduced(original, search.case, search.failure, search.attempts, finished=False)
    return Reduced(original, search.case, search.failure, search.attempts, finished=True)


def _failures(compile: Callable[[OnnxModel], Build], options: Any, model: OnnxModel, frames: Frames) -> list[Failure]:
    """The gravest first."""
    try:
        build = compile(model)
        run = build.run(inputs=frames, **options)
    except CompilerFailure as error:
        return [Failure("compile", str(error))]
    checks: dict[str, Check] = {
        check.name: check for check in (*run.checks.values(), *build.checks.values()) if check.failed
    }
    failures = {name: Failure(name, check.message, run.outputs) for name, check in checks.items()}
    if "outputs" in failures and (comparison := run.comparison):
        frame = comparison.first_failure[0] if comparison.first_failure else None
        failures["outputs"] = replace(failures["outputs"], frame=frame, is_drift=bool(comparison.drift))
    order = sorted(checks, key=lambda name: name not in ("liveness", "protocol", "outputs"))
    return [failures[name] for name in order]


def _flaws(case: Case) -> set[str]:
    """A sound case is valid by onnx's own checker, and has finite results, of which some are defined and not zero.

    A bug report on any other model would be thrown out, or would still fail as vacuous once the bug was mended.
    """
    try:
        onnx.checker.check_model(standard_model(case.model), full_check=True)
    except BadInput, onnx.checker.ValidationError, onnx.shape_inference.InferenceError:
        is_valid = False
    else:
        is_valid = True
    outputs = {name: storable(array) for name, array in case.model.evaluate(case.frames).items()}
    undefined = undefined_elements(case.model.graph, case.frames, [name for name in outputs if outputs[name].size])
    virtues = {
        "invalid": is_valid,
        "not finite": all(np.isfinite(array).all() for array in outputs.values()),
        "empty": all(array.size for array in outputs.values()),
        "dead": any(np.where(undefined.get(name, False), 0, array).any() for name, array in outputs.items()),
    }
    return {flaw for flaw, is_sound in virtues.items() if not is_sound}


@dataclass
class _Search:
    case: Case
    failure: Failure
    attempt: Callable[[OnnxModel, Frames], list[Failure]]
    deadline: float
    on_progress: Callable[[Case], None]
    attempts: int = 1

    def run(self) -> None:
        self._tried: set[bytes] = set()
        self._first_flaws = _flaws(self.case)
        size = None
        while size != self.case.size:
            size = self.case.size
            self._repeat(self._fewer_calls)
            self._bisect(lambda case, index: case.ending_at(case.inner[index]), from_start=True)
            self._bisect(Case.starting_after, from_start=False)
            for edits in (self._cuts, Case.bypasses, Case.foldings, Case.narrowings):
                self._repeat(edits)

    def _accepts(self, case: Case) -> bool:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        if not case.calls or not case.proto.graph.node or case.size >= self.case.size:
            return False
        try:
            case.declare_outputs()
            parts = [case.proto.SerializeToString(), *(array.tobytes() for array in case.calls.values())]
            key = hashlib.sha256(b"".join(parts)).digest()
            if key in self._tried or _flaws(case) - self._first_flaws:
                return False
            self._tried.add(key)
            self.attempts += 1
            same = [each for each in self.attempt(case.model, case.frames) if each.repeats(self.failure)]
        except BadInput:
            return False
        if same:
            self.case, self.failure = case, same[0]
            self.on_progress(case)
        return bool(same)

    def _repeat(self, edits: Callable[[Case], Iterable[Case]]) -> None:
        while any(map(self._accepts, edits(self.case))):
            pass

    def _bisect(self, cut: Callable[[Case, int], Case], from_start: bool) -> None:
        """Assumes that a cut which keeps the failure would keep it if it cut less. `_cuts` finds what that misses."""
        case = self.case
        low, high = 0, len(case.inner) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self._accepts(cut(case, middle)) == from_start else (middle + 1, high)

    def _fewer_calls(self, case: Case) -> Iterator[Case]:
        if (frame := self.failure.frame) is not None:
            call = frame * case.count // frame_count(case.frames)
            yield case.only_calls(slice(call, call + 1))
        half = (case.count + 1) // 2
        yield from (case.only_calls(part) for part in (slice(1), slice(half), slice(-half, None)))

    @staticmethod
    def _cuts(case: Case) -> Iterator[Case]:
        yield from map(case.ending_at, case.inner)
        yield from (case.starting_at([name]) for name in reversed(case.inner))
