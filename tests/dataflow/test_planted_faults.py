"""A fault planted in the compiler's output fails the check that is there for it, which says where it is."""

from dataclasses import replace

import pytest

from accelcheck import CheckFailed
from accelcheck.flow.estimates import hardware_estimates
from dataflow_models import Sketch, compiled, depths


@pytest.fixture(scope="module")
def model():
    net = Sketch()
    first = [[(row * 5 + column * 3) % 7 - 3 for column in range(8)] for row in range(8)]
    return net.finish(net.matmul(net.quant(net.matmul(net.typed("INT4", 8), first, 3), 4, 4.0), first, 3))


def folded(model, pe):
    return compiled(model, depths(8) | {"MatMul_1": {"PE": 2, "SIMD": 2}, "MatMul_4": {"PE": pe, "SIMD": 2}})


def test_one_flipped_weight_fails_outputs(model):
    folded(model, 2).run(frames=30, layers=False).assert_passed()
    build = folded(model, 2)
    weights = build.graph.memories["u0_weights.mem"]
    first, *rest = weights.read_text().split()
    weights.write_text("\n".join([f"{int(first, 16) ^ 1:x}", *rest]))
    run = build.run(frames=30, layers=False)
    with pytest.raises(CheckFailed, match=r"outputs: .* frames differ. First wrong layer: MatMul_1, .* channel 0"):
        run.assert_matches_golden()
    assert run.checks["throughput"].status == "passed"


def test_a_slowed_layer_fails_throughput(model):
    """The layer has half the lanes that its estimate counts on."""
    promised, build = folded(model, 2).graph, folded(model, 1)
    units = [replace(unit, cycles=min(unit.cycles, promised.cycles)) for unit in build.graph.units]
    build.artifact = replace(build.artifact, graph=replace(build.graph, units=tuple(units)))
    build.record.metrics |= hardware_estimates(build.graph, None)[0]
    run = build.run(frames=30, layers=False)
    run.assert_matches_golden()
    with pytest.raises(CheckFailed, match=r"0.500 of the .* bottleneck is MatMul_4: busy for 32 .* estimate of 16"):
        run.assert_throughput()
