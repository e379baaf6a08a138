import numpy as np
import onnx
import pytest

from accelcheck import BadInput, Bench, CheckFailed, MissingTool, Unsupported
from accelcheck.models.catalog import Bits
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.plugin import registry
from accelcheck.zoo.mnist import digits
from accelcheck.zoo.network import Network


@pytest.fixture
def bench():
    try:
        registry.find_backend("hls4ml").version()
    except MissingTool as error:
        pytest.skip(str(error))
    return Bench("pynq", "hls4ml")


def wide_sum():
    """The first layer's sums stay small. The second's pass 32, which fixed<16,6> cannot hold."""
    net = Network("wide-sum", Bits(4, 4), (4,), calibration_frames=2)
    x = net.quantize(net.input, 2, 1.5)
    for outputs, weight in ((16, 1), (2, 7)):
        weights = net.quantize(net.constant(np.full((x.channels, outputs), weight)), 4, 7.5)
        x = net.quantize(net.add("MatMul", x, weights), 8, 127.5)
    return net.finish(x)


def test_the_default_precision_fails_tfc_2w2a_and_the_layer_is_named(bench, corpus):
    run = bench.compile(corpus / "qonnx/TFC_2W2A.onnx", precision="fixed<16,6>").run(
        inputs=digits()[0][:100], atol=0.01
    )
    assert run.checks["outputs"].evidence == "executed"
    assert 0 < run.comparison.counts["wrong"] < 50
    with pytest.raises(CheckFailed, match=r"First wrong layer: \w+.* first loses precision in its layer \w+"):
        run.assert_matches_golden()


def test_an_overflow_is_pinned_to_its_layer(bench):
    run = bench.compile(OnnxModel("wide-sum", wide_sum), granularity="model").run(inputs=np.ones((2, 4)) * -1)
    with pytest.raises(CheckFailed, match=r"first loses precision in its layer Dense_MatMul_1 \(fixed<16,6"):
        run.assert_matches_golden()


def test_enough_precision_passes_and_a_target_can_set_it(bench):
    wide = bench.target.model_copy(update={"settings": {"hls4ml": {"precision": "fixed<48, 16>"}}})
    Bench(wide, "hls4ml").compile(OnnxModel("wide-sum", wide_sum), granularity="model").run(50).assert_matches_golden()


def test_the_out_folder_has_the_project_with_its_precision_and_weights(bench, cli, tmp_path):
    onnx.save(wide_sum(), tmp_path / "net.onnx")
    options = ("--option", "granularity=model", "--option", "precision=fixed<48,16>")
    status, text = cli(
        "verify", tmp_path / "net.onnx", "--target=pynq", "--backend=hls4ml", *options, "--out", tmp_path / "out"
    )
    assert status == 0, text
    firmware = tmp_path / "out/hls4ml/firmware"
    assert "ap_fixed<48,16>" in (firmware / "defines.h").read_text()
    weights = [np.loadtxt(path, delimiter=",") for path in firmware.glob("weights/w*.txt")]
    assert sorted((each.size, *np.unique(each)) for each in weights) == [(32, 7), (64, 1)]


def test_scales_that_it_cannot_move_are_unsupported(bench):
    with pytest.raises(Unsupported, match="scales down MatMul"):
        bench.compile("tfc-w2a2")


@pytest.mark.parametrize("options", [{"precision": "16,6"}, {"precision": "fixed<16,6>; x"}, {"granularity": "all"}])
def test_bad_options_are_refused(bench, options):
    with pytest.raises(BadInput, match=next(iter(options))):
        bench.compile("tfc", **options)


def test_a_resize_compiles_and_its_wrong_layout_is_caught(bench):
    """hls4ml takes the last axis of every Resize for the channels."""

    def upsample():
        net = Network("upsample", Bits(4, 4), (2, 3, 3), calibration_frames=2)
        x = net.quantize(net.input, 4, 1)
        proto = net.finish(net.quantize(net.add("Resize", x, net.constant([]), net.constant([1, 1, 2, 2])), 4, 1))
        next(node for node in proto.graph.node if node.op_type == "Resize").input[1] = ""
        return proto

    run = bench.compile(OnnxModel("upsample", upsample)).run(5)
    with pytest.raises(CheckFailed, match="5 of 5 frames differ"):
        run.assert_matches_golden()
