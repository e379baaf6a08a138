"""What the compiler cannot build gets one message that names the file and the node, and exit status 2."""

import numpy as np
import onnx
import pytest

from dataflow_models import Sketch

ONES = np.ones((4, 4))


def between_layers(op, *constants, **attributes):
    def write(net):
        x = net.node(op, net.matmul(net.typed("INT4", 4), ONES), *map(net.constant, constants), **attributes)
        return net.matmul(net.quant(x, 4), ONES)

    return write


def float_weights(net):
    return net.quant(net.node("MatMul", net.typed("INT4", 4), net.constant(ONES / 3)), 4)


def scales_that_differ_within_a_sum(net):
    return net.quant(net.matmul(net.quant(net.typed("INT4", 4), 4, [0.3, 0.5, 0.7, 1.1]), ONES), 4)


def two_streams_multiplied(net):
    return net.quant(net.node("Mul", net.typed("INT4", 4), net.typed("INT4", 4)), 4)


def too_many_thresholds(net):
    return net.quant(net.matmul(net.typed("INT16", 4), ONES), 24, 0.7)


def three_dimensions(net):
    return net.conv(net.typed("INT4", 1, 3, 3, 3), np.ones((1, 1, 2, 2, 2)))


@pytest.mark.parametrize(
    ("write", "node", "said"),
    [
        (between_layers("Sin"), "Sin_2", "dataflow has no hardware for this operator"),
        (between_layers("Softmax"), "Softmax_2", "dataflow has no hardware for this operator"),
        (between_layers("PRelu", -0.5), "PRelu_2", "a negative slope"),
        (between_layers("Div", 0), "Div_2", "it divides by zero"),
        (float_weights, "MatMul_0", "its weights are not quantized"),
        (scales_that_differ_within_a_sum, "MatMul_2", "its input's scales differ within one sum"),
        (two_streams_multiplied, "Mul_0", "only one of its inputs may vary"),
        (too_many_thresholds, "Quant_2", "16,777,215 thresholds"),
        (three_dimensions, "Conv_1", "only one or two spatial axes"),
        (lambda net: net.matmul(net.input("x", (1, 4)), ONES), "", "--input-type"),
    ],
)
def test_unsupported_model(cli, tmp_path, write, node, said):
    net = Sketch()
    onnx.save(net.proto(write(net)), path := tmp_path / "net.onnx")
    status, text = cli("verify", path, "--target", "pynq")
    message = text.splitlines()[-1]
    assert status == 2, text
    assert all(part in message for part in ("net.onnx", node, said)), message
    assert "Traceback" not in text


@pytest.mark.parametrize(
    ("fps", "said"),
    [
        ("1e6", "target_fps 1e+06 is out of reach: Conv_0_window needs 2,304 cycles"),
        ("0", "above 0"),
        ("nan", "above 0"),
    ],
)
def test_unreachable_target_fps(cli, fps, said):
    status, text = cli("verify", "resnet-w1a1", "--target", "pynq", "--target-fps", fps)
    assert status == 2
    assert said in text


def test_input_type_makes_an_untyped_input_buildable(cli, tmp_path):
    net = Sketch()
    onnx.save(net.proto(net.matmul(net.input("x", (1, 4)), ONES)), path := tmp_path / "net.onnx")
    status, text = cli("verify", path, "--target", "pynq", "--input-type", "FIXED<6,2>", "--out", tmp_path / "out")
    assert status == 0, text
    inputs, outputs = (np.load(tmp_path / "out" / f"{name}.npy") for name in ("inputs", "outputs"))
    assert (inputs % 1).any()
    np.testing.assert_array_equal(outputs, inputs @ ONES)
