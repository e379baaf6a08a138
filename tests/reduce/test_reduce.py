import subprocess
import sys

import numpy as np
import onnx
import pytest

import accelcheck
import planted
from accelcheck import Artifact, Backend, Bench
from accelcheck.operators import pool2d
from accelcheck.plugin import registry
from accelcheck.reduction import reduce
from accelcheck.rewrites import chain


def reduced(model, backend, **options):
    frames = model.stimulus(8, np.random.default_rng(0))
    return reduce(model, frames, Bench("cpu", backend).compile, **options)


def ops(case):
    return [node.op_type for node in case.proto.graph.node]


def test_a_fault_in_thirty_nodes_comes_down_to_the_two_that_cause_it():
    result = reduced(planted.thirty_nodes(), planted.Planted(planted.fuses_relu_wrongly))
    assert (len(ops(result.original)), ops(result.case)) == (30, ["MaxPool", "Relu"])
    assert [array.shape for array in result.case.calls.values()] == [(1, 1, 2, 1, 1)]
    assert (result.failure.check, result.finished) == ("outputs", True)
    onnx.checker.check_model(result.case.proto, full_check=True)


def test_it_keeps_to_the_first_failure_when_smaller_models_fail_otherwise():
    result = reduced(planted.thirty_nodes(), planted.Planted(planted.crashes))
    assert ops(result.case) == ["Relu"]
    assert "no schedule" in result.failure.message


def test_weights_shrink_with_the_input():
    def drops_bias(node, sources):
        if node.op_type == "Conv":
            del node.input[2:]

    case = reduced(planted.thirty_nodes(), planted.Planted(drops_bias)).case
    assert [list(each.dims) for each in case.proto.graph.initializer] == [[1, 1, 1, 1], [1]]
    onnx.checker.check_model(case.proto, full_check=True)


def test_a_fault_that_needs_a_size_keeps_it():
    class Wide(Backend):
        name, families = "wide", ("cpu",)

        def compile(self, job):
            def execute(frames):
                return {name: x + (np.arange(x.shape[-1]) == 16) for name, x in job.model.evaluate(frames).items()}

            return Artifact(execute=execute)

    case = reduced(chain((1, 5, 40), "Relu", "Tanh"), Wide()).case
    assert [array.shape for array in case.calls.values()] == [(1, 1, 1, 17)]


def test_out_of_time_it_gives_what_it_has():
    result = reduced(planted.thirty_nodes(), planted.Planted(planted.fuses_relu_wrongly), time_limit=0)
    assert (len(ops(result.case)), result.finished) == (30, False)


class Plugin:
    plant = staticmethod(planted.fuses_relu_wrongly)

    @accelcheck.hookimpl
    def accelcheck_backends(self):
        return [planted.Planted(self.plant)]


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(planted.thirty_nodes().proto, "net.onnx")
    registry.plugins().register(plugin := Plugin())
    yield plugin
    registry.plugins().unregister(plugin)


PLANTED = ("--target", "cpu", "--backend", "planted", "--frames", "4")


def test_the_command_writes_a_script_that_fails_until_the_fault_is_mended(plugin, cli, tmp_path):
    status, printed = cli("reduce", "net.onnx", *PLANTED)
    assert (status, "to 2 nodes (MaxPool, Relu) on 1x2x1x1, 1 call" in printed) == (0, True)
    model, inputs, expected = (
        onnx.load("reduced/model.onnx"),
        *(np.load(f"reduced/{stem}.npz") for stem in ("inputs", "expected")),
    )
    assert [node.op_type for node in model.graph.node] == ["MaxPool", "Relu"]
    # Only a negative number shows a Relu to be missing, and zeros alone would make the mended case vacuous.
    assert [sorted(np.sign(each.ravel())) for each in inputs.values()] == [[-1, 1]]
    assert [sorted(np.sign(each.ravel())) for each in expected.values()] == [[0, 1]]
    script = tmp_path / "reduced/reproduce.py"
    for expected in (1, 0):
        with pytest.raises(SystemExit) as exited:
            exec(script.read_text(), {"__name__": "__main__", "__file__": str(script)})
        assert exited.value.code == expected
        plugin.plant = lambda node, sources: None


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("tfc", *PLANTED), "nothing to reduce"),
        (("net.onnx",), "--target"),
        (("net.onnx", "--rtl", "design.toml"), "fixed RTL"),
        (("net.onnx", *PLANTED, "--time-limit", "0"), "above 0"),
        (("net.onnx", *PLANTED, "--option", "lanes=2"), "unknown option"),
    ],
)
def test_bad_usage(plugin, cli, arguments, said):
    status, printed = cli("reduce", *arguments)
    assert (status, said in printed) == (2, True)


def test_it_overwrites_only_its_own_files(plugin, cli, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    assert cli("reduce", "net.onnx", *PLANTED, "--out", ".")[0] == 2
    assert (tmp_path / "model.onnx").read_text() == "mine"
    assert cli("reduce", "net.onnx", *PLANTED)[0] == 0
    assert "would overwrite" in cli("reduce", "reduced/model.onnx", *PLANTED)[1]


def test_a_real_compilers_script_needs_no_accelcheck(cli, tmp_path):
    pytest.importorskip("onnxruntime")
    proto = onnx.load_from_string(
        pool2d(size=(9, 10), kernel=3, dilation=2, pads="same_upper", dtype="int8").proto.SerializeToString()
    )
    awkward = 'a\'b"""\n{{ é }}'
    proto.graph.node[1].output[0] = proto.graph.node[2].input[0] = awkward
    onnx.save(proto, tmp_path / "pool.onnx")
    assert cli("reduce", tmp_path / "pool.onnx", "--target", "cpu", "--out", tmp_path / "a report")[0] == 0
    script = tmp_path / "a report/reproduce.py"
    assert "accelcheck" not in script.read_text()
    finished = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert f"AssertionError: {awkward} has shape" in finished.stderr
