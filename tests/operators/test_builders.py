import itertools

import numpy as np
import onnx
import pytest

from accelcheck import BadInput
from accelcheck.models.lowering import standard_model
from accelcheck.operators import CHOICES, conv2d, dense, elementwise, pool2d
from accelcheck.operators.description import Impossible


def outputs(model):
    return model.evaluate(model.stimulus(8, np.random.default_rng(0)))["output"]


@pytest.mark.parametrize("quantizer", CHOICES["quantizer"])
@pytest.mark.parametrize("dtype", CHOICES["dtype"])
def test_every_form_is_valid_and_uses_its_range(dtype, quantizer):
    forms = zip(CHOICES["bias"], itertools.cycle(CHOICES["activation"]), itertools.cycle(CHOICES["bias_from"]))
    shared = {"dtype": dtype, "quantizer": quantizer}
    models = [conv2d(bias=b, activation=a, weights_from=s, bias_from=s, groups=2, **shared) for b, a, s in forms]
    models += [dense(bias=bias, batch=2, **shared) for bias in ("none", "bias_add", "add_width")]
    models += [pool2d(pool=pool, dilation=2, **shared) for pool in CHOICES["pool"]]
    models += [elementwise(op=op, broadcast="channel", **shared) for op in CHOICES["op"]]
    for model in models:
        onnx.checker.check_model(standard_model(model), full_check=True)
        assert model.graph.tensors["output"].shape == model.operator.output_shape
        assert len(np.unique(outputs(model))) >= 4, model.name


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_the_forms_of_one_operator_compute_the_same(dtype):
    first, *others = (
        outputs(conv2d(bias=bias, weights_from=source, quantizer=quantizer, dtype=dtype))
        for bias in ("bias_add", "add_3d", "add_4d")
        for source in ("constant", "expression")
        for quantizer in CHOICES["quantizer"]
    )
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-6)


def test_the_description_gives_the_models_own_numbers():
    model = dense(bias="bias_add", dtype="int8", zero_point=-3)
    numbers, codes = model.numbers, np.arange(-80, 80, 10).reshape(1, 16)
    sums = (codes + 3) @ numbers.operand.codes.T + numbers.bias.codes
    expected = np.rint(sums * numbers.bias.quantization.scale / numbers.output.scale) * numbers.output.scale
    np.testing.assert_allclose(model.golden((codes + 3) * numbers.input.scale), expected, rtol=1e-6)


def test_window_sizes_agree_with_onnx_and_the_golden_model():
    pads = [0, 1, (0, 1, 2, 0), "valid", "same_upper", "same_lower"]
    checked = 0
    for kernel, pad, stride, dilation, ceil in itertools.product([1, 2, 4], pads, [1, 3], [1, 2], [False, True]):
        try:
            model = pool2d(size=(9, 10), kernel=kernel, pads=pad, stride=stride, dilation=dilation, ceil_mode=ceil)
        except Impossible:
            continue
        onnx.checker.check_model(model.proto, full_check=True)
        assert model.graph.tensors["output"].shape == model.operator.output_shape
        checked += 1
    assert checked > 80


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ({"size": (9, 10), "kernel": 3, "pads": (0, 1, 2, 0)}, (9, 9)),
        ({"size": (9, 10), "kernel": 3, "pads": "same_lower", "stride": 2}, (5, 5)),
        ({"size": (9, 10), "kernel": 3, "pads": "same_upper", "dilation": 2}, (9, 10)),
        ({"size": 5, "kernel": 2, "pads": 1, "stride": 2, "ceil_mode": True}, (3, 3)),
    ],
)
def test_awkward_pools_have_the_specified_size(arguments, size):
    assert outputs(pool2d(**arguments)).shape[2:] == size


def test_a_stride_larger_than_the_window():
    assert pool2d(size=4, channels=1, kernel=1, stride=2).golden([np.arange(16)]).ravel().tolist() == [0, 2, 8, 10]


def test_under_ceil_mode_the_first_window_starts_at_zero():
    ramp = np.arange(64.0).reshape(1, 8, 8)
    pooled = pool2d(pool="average", channels=1, kernel=4, stride=3, ceil_mode=True).golden(ramp)
    assert (pooled[0, 0, 0, 0], pooled[0, 0, 2, 2]) == (ramp[0, :4, :4].mean(), ramp[0, 6:, 6:].mean())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"bias": "bias.add"}, "Did you mean 'bias_add'"),
        ({"kernal": 3}, "Did you mean 'kernel'"),
        ({"pads": "same"}, "unknown pads"),
        ({"pads": (1, 2, 3)}, "pads is a whole number"),
        ({"stride": 0}, "stride is a whole number"),
        ({"groups": "depth"}, "groups is a whole number"),
        ({"groups": 3}, "do not divide"),
        ({"kernel": 9}, "reaches further"),
        ({"zero_point": 1}, "zero point"),
        ({"size": 100_000}, "more than"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, said):
    with pytest.raises(BadInput, match=said):
        conv2d(**arguments)
