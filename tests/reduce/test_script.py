"""The script that `reduce` writes must fail while the fault is there, and pass once it is mended."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest

import accelcheck
from accelcheck import Artifact, Backend, Bench
from accelcheck.ir import as_calls, frame_count, from_calls
from accelcheck.models import standard_model
from accelcheck.plugin import registry
from accelcheck.reduction import reduce

pytest.importorskip("onnxruntime")

# A fault is an expression of the first output `y`. So is what the mended device gives.
DRIVER = """
import os
import numpy as np
import onnxruntime

VERSION = "1"

def build(model):
    session = onnxruntime.InferenceSession(model)

    def run(inputs):
        y, *others = session.run(None, inputs)
        x = inputs.get("x")
        with np.errstate(all="ignore"):
            return [np.asarray(({mended}) if os.environ.get("MENDED") else ({fault})).astype(y.dtype), *others]

    return run, None
"""


class Faulty(Backend):
    name, families = "faulty", ("cpu",)

    def __init__(self, fault="y", mended="y"):
        self.source = DRIVER.format(fault=fault, mended=mended)

    def standalone_driver(self):
        return self.source

    def compile(self, job):
        exec(self.source, driver := {})
        run, graph = driver["build"](standard_model(job.model).SerializeToString())[0], job.model.graph

        def execute(frames):
            calls = as_calls(graph, frames)
            results = [run({name: np.array(x[i]) for name, x in calls.items()}) for i in range(frame_count(calls))]
            outputs = dict(zip(graph.outputs, map(np.stack, zip(*results, strict=True)), strict=True))
            return from_calls(graph, outputs, frame_count(frames))

        return Artifact(execute=execute)


class Plugin:
    backend = Faulty()

    @accelcheck.hookimpl
    def accelcheck_backends(self):
        return [self.backend]


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    registry.plugins().register(plugin := Plugin())
    yield plugin
    registry.plugins().unregister(plugin)


def save(text, **weights):
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(proto, "net.onnx")


def noise(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def reduce_to_folder(cli, *flags):
    status, printed = cli("reduce", "net.onnx", "--target", "cpu", "--backend", "faulty", *flags)
    assert status == 0, printed
    return printed


def script_says(**env):
    script = [sys.executable, "reduced/reproduce.py"]
    finished = subprocess.run(script, capture_output=True, text=True, check=False, env=os.environ | env)
    return (finished.stdout + finished.stderr).splitlines()[-1]


def assert_fails_until_mended():
    assert script_says().startswith("AssertionError: ")
    assert script_says(MENDED="1") == "The outputs are right."


def unary(op, kind="float", result=None):
    return f"({kind}[B, 4] x) => ({result or kind}[B, 4] y) {{ y = {op}(x) }}"


CASES = {
    "an integer that no float holds": (unary("Neg", "int64"), np.full((1, 4), 2**60 + 1), "y.astype(float)", "y"),
    "a lost NaN": (unary("Neg"), np.float32([[1, np.nan, np.inf, 3]]), "np.where(y != y, 0, y)", "y"),
    "a wrong number beside NaN": (unary("Tanh"), np.float32([[np.nan, 1, np.nan, 2]]), "y * 1.001", "y"),
    "a small number beside a large one": (
        unary("Sinh"),
        np.float32([[60, 0.01, 50, 0.02]]),
        "np.where(y < 1, 2 * y, y)",
        "np.nextafter(y, np.float32(0))",
    ),
    "undefined elements": (
        unary("Cast<to = 6>", result="int32"),
        np.float32([[1e20, 3, np.nan, 5]]),
        "y + 1",
        "np.where(np.abs(x) < 1e9, y, 7)",
    ),
    "truths": (unary("IsNaN", result="bool"), np.float32([[1, np.nan, 2, 3]]), "y & False", "y"),
    "an empty output": (
        "(float[B, 4] x) => (float[B, 4] y, float[B, 0] z) <int64[1] a = {1}> { y = Neg(x) z = Slice(x, a, a, a) }",
        noise(2, 4),
        "y * 2",
        "y",
    ),
}


@pytest.mark.parametrize("time_limit", ["1e-9", "60"], ids=["as it was", "reduced"])
@pytest.mark.parametrize("name", CASES)
def test_the_script_fails_until_the_fault_is_mended(plugin, cli, name, time_limit):
    text, x, fault, mended = CASES[name]
    plugin.backend = Faulty(fault, mended)
    save(text)
    np.save("x.npy", x)
    reduce_to_folder(cli, "--inputs", "x.npy", "--time-limit", time_limit)
    assert_fails_until_mended()


def test_an_empty_input_stays_empty(plugin, cli):
    plugin.backend = Faulty("y * (1 + ('past' in inputs))")
    save("(float[B, P, 4] past, float[B, T, 4] x) => (float[B, Q, 4] y) { a = Neg(x) y = Concat<axis = 1>(past, a) }")
    assert "to 1 node (Concat) on 1x0x1, 1x1x1" in reduce_to_folder(cli, "--dim", "P=0", "--frames", "4")
    assert_fails_until_mended()


def save_half_network():
    layers = "a = MatMul(x, u) b = Tanh(a) c = MatMul(b, v) d = Tanh(c) y = MatMul(d, w)"
    weights = {name: noise(32, 32, dtype=np.float16, seed=seed) / 6 for seed, name in enumerate("uvw")}
    save(f"(float16[B, 32] x) => (float16[B, 32] y) {{ {layers} }}", **weights)
    np.save("x.npy", noise(32, 32, dtype=np.float16, seed=9))


@pytest.mark.parametrize("time_limit", ["1e-9", "60"], ids=["as it was", "reduced"])
def test_a_float16_network_may_round_once_it_is_mended(plugin, cli, time_limit):
    plugin.backend = Faulty("y * 1.05")
    save_half_network()
    reduce_to_folder(cli, "--inputs", "x.npy", "--time-limit", time_limit)
    assert_fails_until_mended()


SLIGHT = "y.astype(float) * 1.007"


def test_frames_that_fail_only_together_are_left_to_verify(plugin, cli, monkeypatch, tmp_path):
    plugin.backend = Faulty(SLIGHT)
    save_half_network()
    assert "together are wrong" in reduce_to_folder(cli, "--inputs", "x.npy", "--time-limit", "1e-9")
    script = tmp_path / "reduced/reproduce.py"
    for expected in (1, 0):
        with pytest.raises(SystemExit) as exited:
            exec(script.read_text(), {"__name__": "__main__", "__file__": str(script)})
        assert exited.value.code == expected
        monkeypatch.setenv("MENDED", "1")


def test_a_drift_is_not_taken_for_a_wrong_shape(plugin):
    save_half_network()
    backend = Faulty(f"{SLIGHT} if y.size == 32 else y[..., :0]")
    result = reduce(accelcheck.load("net.onnx"), {"x": np.load("x.npy")}, Bench("cpu", backend).compile)
    assert "has shape" not in result.failure.message
    assert result.case.size < result.original.size
