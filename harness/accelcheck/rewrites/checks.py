"""What the `accel_rewrite` fixture gives."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from accelcheck.errors import BadInput
from accelcheck.flow.bench import Bench
from accelcheck.flow.run import Run
from accelcheck.models.importer import graph_inputs, in_order
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.plugin.loading import load
from accelcheck.results.check import Check
from accelcheck.rewrites.boundaries import with_boundaries
from accelcheck.rewrites.packages import REWRITTEN, TARGET, Rewrite


@dataclass(frozen=True)
class Rewritten:
    before: onnx.ModelProto
    after: onnx.ModelProto
    run: Run

    @property
    def ops(self) -> list[str]:
        """The operator of each node of the result, in order."""
        return _ops(self.after)

    @property
    def changed(self) -> bool:
        """Whether any operator, attribute, constant or connection differs. Names and annotations do not count."""
        return _structure(self.before) != _structure(self.after)

    def assert_kept(self, *, changed: bool | None = None, ops: Sequence[str] | None = None) -> None:
        """Assert that the results and the input model are kept, and that the structure is as expected."""
        __tracebackhide__ = True
        bench = self.run.bench
        checks = [self.run.checks["outputs"], *self.run.build_record.verdicts]
        if changed is not None or ops is not None:
            checks.append(bench.record(self._structure_check(changed, ops)))
        bench.logbook.assert_passed(checks)

    def assert_fails(self, *names: str, match: str | None = None) -> None:
        """As `Run.assert_fails`, for a rewrite that is meant to fail `outputs` or `input-kept`."""
        __tracebackhide__ = True
        self.run.assert_fails(*names, match=match)

    def _structure_check(self, changed: bool | None, ops: Sequence[str] | None) -> Check:
        before, after = (", ".join(_ops(each)) or "nothing" for each in (self.before, self.after))
        happened = f"{before} became {after}" if self.changed else f"{before} was not changed"
        wrong = ""
        if ops is not None and list(ops) != self.ops:
            wrong = f"; expected {', '.join(ops) or 'nothing'}"
        elif changed is not None and changed != self.changed:
            wrong = "; expected a change" if changed else "; expected no change"
        return Check.of("structure", not wrong, "executed", happened + wrong)


class Rewriter:
    def __init__(self, bench: Bench | None = None) -> None:
        self.bench = bench or Bench()

    def assert_fails(self, *names: str, match: str | None = None) -> None:
        """As `Bench.assert_fails`, for a rewrite that is meant to crash."""
        __tracebackhide__ = True
        self.bench.assert_fails(*names, match=match)

    def __call__(
        self,
        model: OnnxModel | onnx.ModelProto | str | Path | Any,
        rewrite: Any,
        *,
        frames: int = 16,
        inputs: Any = None,
        in_place: bool = False,
        atol: float | None = None,
        rtol: float | None = None,
    ) -> Rewritten:
        """Rewrite a copy of `model`, which may be a ModelWrapper too, and compare the two. A failure does not raise.

        `rewrite` is a function of a ModelProto, a qonnx Transformation, a list of those, or comes from a Package.
        The inputs are `frames` random ones and boundary values, unless given. `in_place` lets it change its argument.
        """
        model = _as_model(model)
        bench = self.bench
        build = bench.compile_with(TARGET, Rewrite.of(rewrite), model, in_place=in_place)
        build.record.files["rewritten model"] = build.folder / REWRITTEN
        if inputs is None:
            rng = np.random.default_rng(bench.seed)
            inputs = with_boundaries(model, model.stimulus(max(1, frames), rng, large=False), rng)
        run = build.run(inputs=inputs, atol=atol, rtol=rtol)
        return Rewritten(model.proto, onnx.load(build.folder / REWRITTEN), run)


def _as_model(given: Any) -> OnnxModel:
    given = load(given) if isinstance(given, str | Path) else getattr(given, "model", given)
    if isinstance(proto := given, onnx.ModelProto):
        return OnnxModel(proto.graph.name or "model", lambda: proto)
    if not isinstance(given, OnnxModel):
        raise BadInput(f"a rewrite works on an ONNX model, and {given!r:.80} is not one")
    return given


def _ops(proto: onnx.ModelProto) -> list[str]:
    return [node.op_type for _, node in in_order(proto.graph.node) if node.op_type != "Constant"]


def _structure(proto: onnx.ModelProto) -> tuple[list[str], list[str]]:
    """A digest of how each output is computed, and the operators, so that nodes that nothing reads count too."""

    def digest(*parts: object) -> str:
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def constant(tensor: onnx.TensorProto) -> str:
        array = onnx.numpy_helper.to_array(tensor)
        return digest(array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).digest())

    made = {each.name: str(index) for index, each in enumerate(graph_inputs(proto))}
    made |= {tensor.name: constant(tensor) for tensor in proto.graph.initializer}
    for _, node in in_order(proto.graph.node):
        attributes = sorted(each.SerializeToString() for each in node.attribute)
        whole = digest(
            node.op_type, node.domain.endswith("channels_last"), attributes, [made.get(x) for x in node.input]
        )
        made |= {name: digest(whole, index) for index, name in enumerate(node.output)}
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            made[node.output[0]] = constant(node.attribute[0].t)
    return [made[each.name] for each in proto.graph.output], sorted(_ops(proto))
