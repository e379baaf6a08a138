"""The verifier on what Vela really writes: quiet on sound streams, and loud on planted faults and on Vela's own."""

import itertools

import pytest

from accelcheck import Bench
from accelcheck_tflite.model import TfliteModel
from accelcheck_vela.flow import programs_of
from accelcheck_vela.stream.corrupt import corruptions
from accelcheck_vela.stream.verifier import verify
from accelcheck_vela.tflite.network import Network

pytestmark = pytest.mark.usefixtures("vela")
CORPUS = ["kws_ref_model", "pretrainedResnet_quant", "ad01_int8"]
MODES = {"u55": ["Sram_Only", "Shared_Sram"], "u65": ["Sram_Only", "Shared_Sram", "Dedicated_Sram_384KB"]}
NPUS = ["u55-32", "u55-64", "u55-128", "u55-256", "u65-256", "u65-512"]


def stream_check(model, npu, **options):
    return Bench(f"ethos-{npu}").compile(model, **options).checks["command-stream"]


@pytest.mark.parametrize("core", ["regor", "legacy"])
@pytest.mark.parametrize("npu", NPUS)
def test_no_false_alarm_on_the_corpus(corpus, npu, core):
    for name, mode in itertools.product(CORPUS, MODES[npu[:3]]):
        check = stream_check(corpus / f"tflite/{name}.tflite", npu, core=core, memory_mode=mode)
        assert check.status == "passed", (name, mode, check.message)


def without_softmax():
    net = Network()
    x = net.conv(net.input(20, 12, 3), 48, 3)
    x = net.binary("ADD", x, net.conv(net.conv(x, None, 3), 48, 1))
    return net.finish(net.dense(net.pool(net.conv(x, 32, 3, 2), "MAX", 2, 2), 10))


@pytest.mark.parametrize(
    ("npu", "core", "harmless"), [("u55-128", "regor", []), ("u65-512", "regor", []), ("u55-32", "legacy", [2])]
)
def test_every_planted_corruption_is_caught(npu, core, harmless):
    """The legacy core sets one dependency to 2 where 3 is safe, so raising that one breaks nothing."""
    (program,) = programs_of(Bench(f"ethos-{npu}").compile(TfliteModel("planted", without_softmax), core=core))
    planted = list(corruptions(program))
    missed = [each.command for each in planted if not verify([each.program])[0].findings]
    assert [(each.name, each.value) for each in missed] == [("BLOCKDEP", value) for value in harmless]
    assert {each.kind for each in planted} == {
        "raised block dependency",
        "dropped wait",
        "moved base address",
        "wrong stride",
    }


def model_of(build, *shape):
    net = Network()
    content = net.finish(build(net, net.input(*shape)))
    return TfliteModel(build.__name__, lambda: content)


def skip_over_the_cpu(net, x):
    """Vela passes `y` from the first stream to the second without listing it."""
    y = net.conv(x, 16, 1)
    return net.binary("ADD", net.cpu_only(net.conv(y, 16, 1)), y)


def copy_shared_with_a_reshape(net, x):
    flat = [net.reshape(each, (1, 1, 120, 24)) for each in (x, net.conv(x, 24, 1))]
    return net.concatenate(flat, 2)


def edges_by_negative_strides(net, x):
    return net.doubled(net.conv(x, 8, 1), bilinear=True, half_pixel=True)


def strided_transfers(net, x):
    return net.conv(net.tile(net.conv(x, 8, 1), (1, 1, 2, 1)), 8, 1)


def wide_tables(net, x):
    return net.softmax(net.dense(net.tanh(net.mean(x)), 21))


@pytest.mark.parametrize("npu", ["u55-32", "u65-512"])
@pytest.mark.parametrize(
    "build", [skip_over_the_cpu, copy_shared_with_a_reshape, edges_by_negative_strides, strided_transfers, wide_tables]
)
def test_no_false_alarm_on_unusual_streams(build, npu):
    check = stream_check(model_of(build, 12, 10, 24), npu)
    assert check.status == "passed", check.message


def table_after_transpose(net, x):
    return net.sigmoid(net.transpose(x, (0, 2, 1, 3)))


def table_before_reshape(net, x):
    return net.conv(net.reshape(net.sigmoid(x), (1, 39, 5, 8)), 8, 1)


def stride_after_slice(net, x):
    return net.conv(net.slice(net.conv(x, 8, 1), (0, 6, 0, 0), (1, 19, 40, 8)), 4, 1, 3)


def stride_above_kernel(net, x):
    return net.conv(net.conv(x, 8, (3, 5), 3), None, (1, 5), 2)


@pytest.mark.parametrize(
    ("build", "shape", "npu", "core", "finding"),
    [
        (
            table_after_transpose,
            (8, 8, 4),
            "u55-64",
            "regor",
            "writes SHRAM 0x4000..0x4100 (destination), and SHRAM ends",
        ),
        (stride_above_kernel, (46, 36, 24), "u55-64", "regor", "block dependency: it is 2, and at most 1 is safe"),
        (table_before_reshape, (5, 39, 8), "u55-128", "legacy", "in LOGISTIC"),
        (stride_after_slice, (26, 41, 8), "u55-128", "legacy", "(operator 2)"),
    ],
)
def test_the_faults_of_vela_itself(build, shape, npu, core, finding):
    """As docs/command-stream.md lists them. When Vela mends one, remove it in both places."""
    check = stream_check(model_of(build, *shape), npu, core=core)
    assert (check.status, finding in check.message) == ("failed", True), check.message
