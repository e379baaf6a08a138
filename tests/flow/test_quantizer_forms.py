"""Each backend builds the rarer forms of quantizers, or refuses them by name."""

import numpy as np
import pytest

from accelcheck import Bench, MissingTool, Unsupported
from accelcheck.plugin import registry
from dataflow_models import depths
from quantized_models import dense_layer, model, node, noise

WIDTHS = [2, 3, 4, 5]
OPTIONS = {"dataflow": {"config": depths(2)}, "finn": {"config": depths(2)}, "hls4ml": {}}


def compiled(backend, made):
    try:
        registry.find_backend(backend).version()
    except MissingTool as error:
        pytest.skip(str(error))
    return Bench("pynq" if backend in OPTIONS else "cpu", backend).compile(made, **OPTIONS.get(backend, {}))


def assert_exact(backend, made):
    run = compiled(backend, made).run(inputs=noise((20, 6)) / 2)
    run.assert_matches_golden()
    assert run.checks["outputs"].message.startswith("20 of 20 frames exact")


@pytest.mark.parametrize("backend", ["dataflow", "finn", "hls4ml", "onnxruntime"])
def test_quantizers_with_no_domain(backend):
    assert_exact(backend, dense_layer(domain=False))


@pytest.mark.parametrize("backend", ["dataflow", "onnxruntime"])
def test_bit_widths_by_channel(backend):
    assert_exact(backend, dense_layer(WIDTHS, [7, 4, 6, 5]))


@pytest.mark.parametrize(
    ("backend", "bits", "said"),
    [
        ("finn", {"weight_bits": WIDTHS}, "'Quant_1'.* has a bit width for each channel"),
        ("finn", {"output_bits": WIDTHS}, "'Quant_3'.* has a bit width for each channel"),
        ("hls4ml", {"output_bits": WIDTHS}, "Only scalar bitwidth"),
        ("dataflow", {"output_bits": [1, 2, 3, 4]}, "'Quant_3'.* make only some channels bipolar"),
    ],
)
def test_bit_widths_that_a_backend_cannot_take_are_refused(backend, bits, said):
    with pytest.raises(Unsupported, match=said):
        compiled(backend, dense_layer(**bits))


@pytest.mark.parametrize("backend", ["finn", "tvm"])
def test_an_operator_of_onnxruntime_that_a_compiler_does_not_know_is_refused(backend):
    gemm = node("QGemm", "x s z w s z - s z", domain="com.microsoft")
    made = model([gemm], (1, 4), 13, np.uint8, s=np.float32(0.1), z=np.uint8(0), w=noise((4, 4), np.uint8))
    with pytest.raises(Unsupported, match="QGemm"):
        compiled(backend, made)
