"""Vela's output for Ethos-U: it runs on the NPU, its estimates hold together, and its command stream is sound."""

import pytest

import accelcheck
from accelcheck.operators import conv2d, dense, elementwise, pool2d
from accelcheck_vela.tflite.zoo import random_network

pytestmark = pytest.mark.ethosu
MODELS = ["ds-cnn", "inverted-residual"]
# None is the target's own memory mode: Shared_Sram on U55, and Dedicated_Sram on the others.
COMPILERS = {"core": ["regor", "legacy"], "memory_mode": [None, "Sram_Only", "Shared_Sram"]}
INTEGERS = ["int8", "int16"]
PADS = [0, "same_upper", (0, 1, 2, 0)]


@pytest.fixture
def check(accel, core, memory_mode):
    def compile_and_check(model, **options):
        if memory_mode and "vela_ini" in accel.target.settings:
            pytest.skip("this target has its own memory modes")
        if core == "legacy" and "u85" in accel.target.settings["accelerator"]:
            pytest.skip("Vela's legacy core does not compile for Ethos-U85")
        build = accel.compile(model, core=core, memory_mode=memory_mode, **options)
        build.assert_check("throughput")
        build.assert_check("command-stream")
        return build

    return compile_and_check


@accelcheck.matrix(model=MODELS, optimise=["Performance", "Size"], **COMPILERS)
def test_networks(check, model, optimise):
    check(model, optimise=optimise).assert_check("offload")


@accelcheck.matrix(model=MODELS)
def test_size_needs_no_more_sram_than_performance(accel, model):
    sram = accel.compile(model, optimise="Performance").metrics["sram_bytes"]
    accel.compile(model, optimise="Size").assert_limits(sram_bytes=sram)


@accelcheck.matrix(
    conv2d,
    strength=2,
    size=[(9, 10), 33],
    channels=[3, 40],
    filters=[1, 40],
    kernel=[1, 3, (2, 5)],
    pads=PADS,
    stride=[1, 2, (3, 1)],
    dilation=[1, 2],
    groups=[1, "depthwise"],
    bias=["none", "bias_add", "add_width"],
    activation=["none", "relu", "sigmoid"],
    dtype=INTEGERS,
    **COMPILERS,
)
def test_conv2d(check, model):
    check(model).assert_offloaded()


@accelcheck.matrix(
    pool2d,
    strength=2,
    pool=["max", "average"],
    size=[(9, 10), 33],
    channels=[3, 40],
    kernel=[1, 2, (3, 8)],
    pads=[0, "same_upper"],
    stride=[1, 2, 3],
    dtype=INTEGERS,
    **COMPILERS,
)
def test_pool2d(check, model):
    check(model).assert_offloaded()


@accelcheck.matrix(
    dense,
    strength=2,
    inputs=[1, 67, 1024],
    outputs=[1, 10, 300],
    batch=[1, 3],
    bias=["none", "bias_add", "add_scalar"],
    activation=["none", "relu", "sigmoid"],
    dtype=INTEGERS,
    **COMPILERS,
)
def test_dense(check, model):
    check(model).assert_offloaded()


@accelcheck.matrix(
    elementwise,
    strength=2,
    op=["add", "sub", "mul", "max", "min", "relu", "sigmoid", "tanh"],
    size=[3, (20, 33)],
    channels=[3, 40],
    broadcast=["none", "channel", "width", "scalar"],
    operand_from=["input", "constant"],
    dtype=INTEGERS,
    **COMPILERS,
)
def test_elementwise(check, model):
    check(model).assert_offloaded()


@accelcheck.matrix(strength=1, seed=range(20), dtype=INTEGERS, optimise=["Performance", "Size"], **COMPILERS)
def test_random_networks(check, seed, dtype, optimise):
    """Hazards lie between layers, so single operators do not reach them."""
    check(random_network(seed, dtype), optimise=optimise)
