"""docs/writing-a-backend.md, operators.md, reduce.md and architecture.md, with no outside compiler."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import accelcheck
from accelcheck import Bench
from accelcheck.operators import CHOICES, conv2d, dense, elementwise, pool2d


class Mine(accelcheck.Backend):
    name = "mine"
    families = ("cpu",)
    options = ("optimize",)

    def __init__(self, work=lambda job: accelcheck.Artifact(execute=job.model.evaluate)):
        self.work = work

    def version(self):
        return "2.5"

    def compile(self, job):
        return self.work(job)


def off_by_one(job, **fields):
    def execute(frames):
        return {name: array + 1 for name, array in job.model.evaluate(frames).items()}

    return accelcheck.Artifact(execute=execute, **fields)


def test_what_a_job_holds():
    def work(job):
        (port,) = job.model.inputs
        assert (port.frame_shape, job.model.outputs[0].frame_shape) == ((16,), (8,))
        assert isinstance(job.model.proto, onnx.ModelProto)
        assert job.model.graph.tensors[port.name].shape == (1, 16)
        assert any(each.quantized for each in job.model.graph.tensors.values())
        assert (job.target.part, job.target.clock_ns, job.target.capacity["dsp"]) == ("xc7z020clg400-1", 10, 220)
        assert job.target.settings.get("mine") is None
        assert dict(job.options) == {"optimize": False}
        assert job.folding["First"] == {"PE": 2}
        assert list(job.folder.iterdir()) == []
        return accelcheck.Artifact(execute=job.model.evaluate)

    backend = Mine(work)
    backend.families = ("fpga",)
    build = Bench("pynq", backend).compile(
        dense(dtype="int8"), optimize=False, target_fps=1, config={"First": {"PE": 2}}
    )
    build.run(frames=8).assert_passed()


def test_what_an_artifact_holds():
    def work(job):
        (job.folder / "program.bin").write_text("program")
        return accelcheck.Artifact(
            execute=job.model.evaluate,
            metrics={"estimated_cycles_per_frame": 64},
            checks=(accelcheck.Check("lint", "passed", "estimated", "clean"),),
            files=(job.folder / "program.bin",),
            details={"passes_run": ["fold"]},
            model=job.model,
        )

    bench = Bench("cpu", Mine(work))
    build = bench.compile(dense())
    build.assert_check("lint")
    build.assert_limits(estimated_cycles_per_frame=64)
    build.run(frames=8).assert_matches_golden()
    result = bench.result()
    assert isinstance(result, accelcheck.Result)
    assert (result.verdict, result.evidence, result.details["passes_run"]) == ("passed", "executed", ["fold"])
    with pytest.raises(accelcheck.CheckFailed, match="estimated_cycles_per_frame"):
        build.assert_limits(estimated_cycles_per_frame=63)


def test_taps_and_explain_add_to_a_failure():
    backend = Mine(lambda job: off_by_one(job, taps=lambda frames: {}, explain=lambda frame: "It adds one."))
    run = Bench("cpu", backend).compile(dense()).run(frames=8)
    with pytest.raises(accelcheck.CheckFailed, match=r"8 of 8 frames differ.*It adds one"):
        run.assert_matches_golden()


def test_an_artifact_that_cannot_run_is_only_estimated():
    bench = Bench("cpu", Mine(lambda job: accelcheck.Artifact()))
    bench.compile(dense()).run(frames=2)
    assert (bench.result().verdict, bench.result().evidence) == ("skipped", "estimated")


@pytest.mark.parametrize(
    "error",
    [
        accelcheck.Unsupported("no Gemm"),
        accelcheck.BadInput("no such lanes"),
        accelcheck.CompilerFailure("it crashed"),
        accelcheck.MissingTool("not installed", "mine"),
        accelcheck.ToolError("no licence"),
    ],
)
def test_a_backends_error_reaches_the_caller(error):
    def work(job):
        raise error

    with pytest.raises(type(error), match=str(error)):
        Bench("cpu", Mine(work)).compile(dense())


def test_the_arguments_of_a_run(tmp_path):
    onnx.save(elementwise(op="relu", size=2, channels=1).proto, tmp_path / "relu.onnx")
    model = accelcheck.load(tmp_path / "relu.onnx")
    x = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 1, 2, 2)
    build = Bench("cpu", Mine()).compile(model)
    build.run(inputs=x, expect=np.maximum(x, 0)).assert_passed()
    build.run(frames=4, expect=lambda frames: np.maximum(frames, 0)).assert_passed()
    build.run(inputs=x, device_outputs=np.maximum(x, 0) + 0.01, atol=0.02, rtol=0).assert_passed()


def test_layers_alone_on_software():
    bench = Bench("cpu", Mine())
    bench.compile("tfc-w2a2").run(frames=8, layers=True).assert_passed()
    assert {each.name: each.status for each in bench.checks}["layers"] == "passed"


def test_every_argument_of_the_builders():
    shared = {"batch": 2, "dtype": "int8", "quantizer": "qdq", "zero_point": 1}
    window = {"size": (6, 7), "channels": 4, "kernel": (2, 3), "pads": (1, 1), "stride": 2, "dilation": 1}
    sums = {"bias": "bias_add", "activation": "relu", "weights_from": "constant", "bias_from": "expression"}
    models = [
        conv2d(filters=4, groups="depthwise", **window, **sums, **shared),
        pool2d(pool="average", ceil_mode=False, count_include_pad=True, **window, **shared),
        dense(inputs=12, outputs=4, **sums, **shared),
        elementwise(op="mul", size=4, channels=2, broadcast="width", operand_from="input", activation="none", **shared),
    ]
    for model in models:
        Bench("cpu", Mine()).compile(model).run(frames=4).assert_passed()
    assert (models[0].operator.kind, models[0].operator.window.kernel) == ("conv2d", (2, 3))
    assert models[2].numbers.operand.codes.shape == (4, 12)
    biases = {"none", "bias_add", "add_3d", "add_4d", "add_height", "add_width", "add_scalar"}
    assert biases <= set(CHOICES["bias"])


@accelcheck.matrix(pool2d, strength=2, kernel=[1, 2], stride=[1, 2], where=lambda kernel, stride: kernel >= stride)
def test_a_matrix_with_a_rule(model):
    assert model.operator.window.kernel >= model.operator.window.strides


def test_reduce():
    from accelcheck.reduction import reduce

    model = dense(bias="add_scalar", activation="relu")
    frames = {model.inputs[0].name: np.linspace(-1, 1, 64, dtype=np.float32).reshape(4, 16)}
    reduced = reduce(model, frames, Bench("cpu", Mine(off_by_one)).compile)
    assert (reduced.failure.check, len(reduced.case.proto.graph.node), reduced.case.count) == ("outputs", 1, 1)
    assert reduce(model, frames, Bench("cpu", Mine()).compile) is None


def test_the_cache(tmp_path, monkeypatch):
    import accelcheck.cache

    def make(folder):
        made.append(folder)
        (folder / "program.bin").write_text("program")

    made = []
    monkeypatch.setenv("ACCELCHECK_CACHE", str(tmp_path))
    first, second = (accelcheck.cache.entry(kind="mine", key={"level": 2}, make=make) for _ in range(2))
    assert (first, len(made), (second / "program.bin").read_text()) == (second, 1, "program")


def test_a_worker(tmp_path):
    from accelcheck.worker import Worker

    script = Path(tmp_path, "child.py")
    script.write_text("import os\ndef double(x): return [x * 2, os.getpid()]\ndef crash(): os._exit(3)\n")
    worker = Worker("mine", script, install="pip install mine")
    doubled, child = worker.call("double", x=np.arange(3), limit=600)
    assert (doubled.tolist(), child == os.getpid()) == ([0, 2, 4], False)
    with pytest.raises(accelcheck.CompilerFailure):
        worker.call("crash")
    assert worker.call("double", x=2)[0] == 4
    worker.close()
