"""What hardware leaves to the host is listed, and is never a layer with weights."""

from dataclasses import replace

import numpy as np
import pytest

import accelcheck
from accelcheck import BadInput, Bench, CheckFailed, MissingTool, Unsupported
from accelcheck.models import first_integers, last_integers
from accelcheck.rewrites import chain
from accelcheck_dataflow import Dataflow

RNG = np.random.default_rng(0)
QUANT = ("Quant", 0.125, 0, 4, {"signed": 1, "narrow": 1, "rounding_mode": "ROUND"})
WIRE = """
module straight (input [3:0] s_data, input s_valid, output s_ready, output [3:0] m_data, output m_valid, input m_ready);
    assign {m_data, m_valid, s_ready} = {s_data, s_valid, m_ready};
endmodule
"""
NO_FIFOS = {"Defaults": {"depth": 0}}


def whole(*shape):
    return ("MatMul", RNG.integers(-3, 4, shape).astype(np.float32))


def hardware(backend):
    bench = Bench("pynq", backend)
    try:
        bench.backend.version()
    except MissingTool as error:
        pytest.skip(str(error))
    return bench


@pytest.mark.parametrize("backend", ["dataflow", "finn"])
@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([whole(8, 8), QUANT, whole(8, 4)], "'MatMul_0' .* on the host, as its input is not quantized"),
        ([QUANT, whole(8, 8), "Tanh", whole(8, 4)], "'MatMul_3' .* on the host, after the last integers"),
        ([QUANT, whole(8, 8), ("MatMul", RNG.normal(size=(8, 4)))], "'MatMul_2' .* on the host"),
    ],
)
def test_a_layer_with_weights_on_the_host_is_refused(backend, steps, said):
    with pytest.raises(Unsupported, match=said):
        hardware(backend).compile(chain((1, 8), *steps))


def test_so_it_is_for_any_backend_that_gives_rtl():
    inner = chain((1, 8), QUANT, whole(8, 8))

    class OneLayer(Dataflow):
        def compile(self, job):
            return super().compile(replace(job, model=inner))

    with pytest.raises(Unsupported, match=r"'MatMul_2' .* would run on the host"):
        Bench("pynq", OneLayer()).compile(chain((1, 8), QUANT, whole(8, 8), whole(8, 4)))


@pytest.mark.parametrize("backend", ["dataflow", "finn"])
def test_the_host_nodes_are_listed(backend):
    build = hardware(backend).compile("tfc-w2a2", config=NO_FIFOS)
    host = ["Flatten_0", "Mul_0", "Sub_0", "Quant_0", "BatchNormalization_3"]
    assert build.bench.result().details["host_nodes"] == host
    build.assert_offloaded("MatMul")
    with pytest.raises(CheckFailed, match=r"BatchNormalization_3 \(BatchNormalization\): it comes after the hardware"):
        build.assert_offloaded("BatchNormalization")


def test_the_edges_of_a_model():
    graph = accelcheck.load("resnet-w2a2").graph
    assert (first_integers(graph), last_integers(graph)) == (["Quant_0_out"], ["MatMul_0_out"])
    scale, zero = np.float32(0.1), np.zeros((), np.int8)
    graph = chain(
        (1, 2, 4), ("QuantizeLinear", scale, zero), ("DequantizeLinear", scale, zero), "Flatten", "Relu"
    ).graph
    assert first_integers(graph) == ["DequantizeLinear_1_out"]
    assert first_integers(graph, host_does=["View"]) == ["Flatten_2_out"]
    assert last_integers(graph, host_does=lambda node: node.op == "Relu") == ["Flatten_2_out"]


def test_a_product_that_is_written_out_has_weights_too():
    steps = [("Reshape", np.array([1, 1, 8])), ("Mul", RNG.normal(size=(4, 8))), ("ReduceSum", np.array([2]))]
    with pytest.raises(Unsupported, match=r"\(ReduceSum\) would run on the host"):
        Bench("pynq").compile(chain((1, 8), QUANT, whole(8, 8), "Tanh", *steps))


def test_own_rtl_leaves_weights_to_the_host_only_where_its_file_says_so(tmp_path):
    model = chain((1, 4), ("MatMul", RNG.normal(size=(4, 4))), QUANT, ("Mul", 0.3))
    (tmp_path / "wire.sv").write_text(WIRE)
    design = 'sources = "wire.sv"\n[streams.m]\ndtype = "INT4"\n[streams.s]\ndtype = "INT4"\n'
    (tmp_path / "design.toml").write_text(design)
    with pytest.raises(BadInput, match=r"'MatMul_0' .* would run on the host.*set a stream's `tensor`"):
        Bench().rtl(tmp_path / "design.toml", model)
    (tmp_path / "design.toml").write_text(design + 'tensor = "Quant_1_out"')
    assert Bench().rtl(tmp_path / "design.toml", model).details["host_nodes"] == ["MatMul_0", "Quant_1", "Mul_2"]
