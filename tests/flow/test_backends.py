"""What a backend can and cannot do to a verdict."""

import numpy as np
import onnx
import pytest

import accelcheck
from accelcheck import Artifact, Backend, BadInput, Bench, Check, CheckFailed, CompilerFailure, Unsupported
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.operators import dense
from accelcheck.plugin import Device, Findings, Observation
from accelcheck.rewrites import chain


class Custom(Backend):
    name, families, options = "custom", ("cpu",), ("unroll",)

    def __init__(self, compile):
        self.make = compile

    def compile(self, job):
        return self.make(job)


def compiled(compile, model=None, **options):
    return Bench("cpu", Custom(compile)).compile(model or dense(), **options)


def zeroed(frames):
    for array in frames.values():
        array[...] = 0
    return frames


def test_a_backend_that_writes_to_its_inputs_changes_nothing_that_golden_sees():
    def taps(frames):
        zeroed(frames)
        return {}

    def explain(frames):
        zeroed(frames)
        return ""

    def compile(job):
        return Artifact(execute=lambda frames: job.model.evaluate(zeroed(frames)), taps=taps, explain=explain)

    given = np.random.default_rng(0).uniform(-1, 1, (10, 16)).astype(np.float32)
    kept = given.copy()
    run = compiled(compile).run(inputs=given)
    run.assert_fails("outputs", match="10 of 10 frames differ")
    np.testing.assert_array_equal(given, kept)
    np.testing.assert_array_equal(run.inputs["input"], kept)


def test_a_backend_may_use_its_inputs_as_scratch_and_reuse_its_outputs():
    buffer = np.zeros((100, 8), np.float32)

    def compile(job):
        def execute(frames):
            buffer[...] = job.model.evaluate(frames)["output"]
            zeroed(frames)
            return {"output": buffer}

        return Artifact(execute=execute)

    run = compiled(compile).run()
    run.assert_passed()
    buffer[...] = 0
    np.testing.assert_array_equal(run.outputs["output"], run.expected["output"])


def test_a_backend_that_changes_its_model_changes_nobody_elses(tmp_path):
    def compile(job):
        weights = job.model.proto.graph.initializer[0]
        weights.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(weights), weights.name))
        return Artifact(execute=OnnxModel("changed", lambda: job.model.proto).evaluate)

    onnx.save(dense().proto, tmp_path / "model.onnx")
    model = accelcheck.load(tmp_path / "model.onnx")
    for _ in range(2):
        compiled(compile, model).run().assert_fails("outputs")
    assert model.proto == dense().proto


def test_goldens_constants_cannot_be_written():
    def compile(job):
        for value in job.model.graph.constants.values():
            getattr(value, "codes", value)[...] = 0

    with pytest.raises(ValueError, match="read-only"):
        compiled(compile, accelcheck.load("tfc-w2a2"))


def test_a_program_that_returns_nothing_is_no_skip():
    build = compiled(lambda job: Artifact(execute=lambda frames: None))
    with pytest.raises(CompilerFailure, match="gave a NoneType"):
        build.run()
    assert build.bench.result().verdict == "failed"


@pytest.mark.parametrize(
    ("trouble", "check", "said"),
    [
        (CompilerFailure("signal 11"), "compile", "breaks on MatMul_1 alone: signal 11"),
        (Check("command-stream", "failed", "estimated", "overlap"), "command-stream", "MatMul_1 fails when compiled"),
    ],
)
def test_a_failure_on_one_layer_alone_fails_the_run(trouble, check, said):
    jobs = []

    def compile(job):
        jobs.append(job)
        if len(jobs) == 3 and isinstance(trouble, Exception):
            raise trouble
        return Artifact(execute=job.model.evaluate, checks=(trouble,) if len(jobs) == 3 else ())

    run = compiled(compile, "tfc-w2a2").run(frames=10, layers=True)
    assert "layers" not in run.checks
    with pytest.raises(CheckFailed, match=f"{check}: the whole model passed, but .*{said}"):
        run.assert_matches_golden()


def test_a_layer_that_is_unsupported_alone_is_named():
    def compile(job):
        if [node.name for node in job.model.graph.nodes if node.op == "MatMul"] == ["MatMul_1"]:
            raise Unsupported("not alone")
        return Artifact(execute=job.model.evaluate)

    run = compiled(compile, "tfc-w2a2").run(frames=10, layers=True)
    run.assert_passed()
    assert run.checks["layers"].message.endswith("does not support these alone: MatMul_1")


@pytest.mark.parametrize("name", ["unrol", "Unroll", "un_roll"])
def test_a_misspelt_option_is_refused(name):
    with pytest.raises(BadInput, match=f"custom has no option '{name}'. Did you mean 'unroll'"):
        compiled(lambda job: Artifact(), **{name: 2})


def test_a_near_miss_is_refused_though_another_backend_knows_it():
    pytest.importorskip("ethosu.vela")
    bench = Bench("ethos-u55-256")
    with pytest.raises(BadInput, match=r"vela has no option 'optimize'\. Did you mean 'optimise'"):
        bench.compile("ds-cnn", optimize="Size")
    assert bench.compile("ds-cnn", optimize=False, optimise=None).details["dropped_options"] == ["optimize"]


def test_every_dropped_option_is_shown(caplog):
    seen = []
    build = compiled(
        lambda job: seen.append(job.options) or Artifact(), unroll=2, target_fps=5, core=None, config={"A": {}}
    )
    assert seen == [{"unroll": 2}]
    assert build.bench.result().details["dropped_options"] == ["target_fps", "config"]
    assert build.checks["compile"].message.endswith("no such option: target_fps, config")
    assert "dropped: target_fps, config" in caplog.text


class Emulator(Device):
    def __init__(self, model, cycles=100, error=0, keep=None, checks=(), later=()):
        self.model, self.cycles, self.error, self.keep, self.checks, self.later = (
            model,
            cycles,
            error,
            keep,
            checks,
            later,
        )

    def run(self, frames):
        outputs = {name: y[: self.keep] + self.error for name, y in self.model.evaluate(frames).items()}
        cause = self.checks[0].name if self.keep and self.checks else ""
        return Observation(outputs, "modelled", cause, cycles_per_frame=self.cycles, checks=self.checks)

    def examine(self, judgement):
        return Findings(checks=self.later)


def emulated(**behaviour):
    estimate = {"estimated_cycles_per_frame": 100}
    return compiled(lambda job: Artifact(device=Emulator(job.model, **behaviour), metrics=estimate)).run(10)


def test_a_device_of_ones_own_is_judged_like_any_other():
    run = emulated(cycles=105)
    run.assert_passed()
    result = run.bench.result()
    assert (result.evidence, result.metrics["measured_cycles_per_frame"]) == ("modelled", 105)
    with pytest.raises(CheckFailed, match=r"0\.952 of the estimated rate, not above 0\.99"):
        run.assert_throughput(at_least=0.99)
    emulated(cycles=200).assert_fails("throughput")
    emulated(error=1).assert_fails("outputs", match="10 of 10 frames differ")


def test_a_device_cannot_vouch_for_itself():
    fine = [Check(name, "passed", "modelled", "fine") for name in ("outputs", "throughput", "protocol")]
    broken = Check("protocol", "failed", "modelled", "broken")
    emulated(error=1, cycles=200, checks=[broken], later=fine).assert_fails("outputs", "throughput", "protocol")
    emulated(error=1, checks=fine).assert_fails("outputs")


def test_missing_frames_fail_and_follow_from_what_stopped_the_device():
    emulated(keep=4).assert_fails("outputs", match="has shape")
    run = emulated(keep=4, checks=[Check("liveness", "failed", "modelled", "hung")])
    assert run.checks["outputs"].message == "only 4 of 10 frames came out"
    run.assert_fails("liveness")
    assert run.bench.logbook.faults == []
    wrong_too = emulated(keep=4, error=1, checks=[Check("liveness", "failed", "modelled", "hung")])
    wrong_too.assert_fails("liveness")
    assert [check.name for check in wrong_too.bench.logbook.faults] == ["outputs"]


def test_a_failure_that_a_device_reports_of_its_own_outputs_stands():
    emulated(checks=[Check("outputs", "failed", "modelled", "parity error")]).assert_fails("outputs", match="parity")


def test_a_wrong_output_stands_though_its_diagnosis_breaks():
    def explain(frames):
        raise accelcheck.MissingTool("the debugger is not installed")

    build = compiled(lambda job: Artifact(execute=lambda frames: job.model.evaluate(zeroed(frames)), explain=explain))
    with pytest.raises(accelcheck.MissingTool):
        build.run()
    build.bench.assert_fails("outputs")


def test_goldens_graph_cannot_be_changed():
    graph = accelcheck.load("tfc-w2a2").graph
    for table in (graph.constants, graph.tensors, graph.producers, graph.nodes[0].attributes):
        with pytest.raises(TypeError):
            table["other"] = 0


@pytest.mark.parametrize(("op", "status"), [("Add", "passed"), ("Sub", "failed")])
def test_a_backends_conversion_is_held_to_the_users_model(op, status):
    def compile(job):
        job.model.proto.graph.node[0].op_type = op
        converted = OnnxModel("converted", lambda: job.model.proto)
        return Artifact(execute=converted.evaluate, model=converted)

    result = compiled(compile, chain((1, 4), ("Add", 1.0))).run().bench.result()
    assert (result.verdict, result.check("compile").status) == (status, status)


def test_a_conversion_that_cannot_be_compared_is_said_to_be_trusted():
    other = dense(inputs=3)
    build = compiled(lambda job: Artifact(execute=other.evaluate, model=other))
    build.run().assert_passed()
    assert build.checks["compile"].message.endswith("its conversion of the model is taken on trust")


def test_a_later_check_of_a_stage_does_not_erase_a_failure():
    build = compiled(lambda job: Artifact())
    for passed in (False, True):
        build.record.put(Check.of("drc", passed, "estimated", "by corner"))
    for assertion in (build.assert_passed, lambda: build.assert_check("drc")):
        with pytest.raises(CheckFailed, match="drc: by corner"):
            assertion()


def test_a_run_does_not_lower_a_figure_of_its_build():
    class Frugal(Device):
        def run(self, frames):
            return Observation(dense().evaluate(frames), metrics={"sram_bytes": 1})

    build = compiled(lambda job: Artifact(device=Frugal(), metrics={"sram_bytes": 100}))
    build.run().assert_passed()
    with pytest.raises(CheckFailed, match="sram_bytes is 100"):
        build.assert_limits(sram_bytes=50)


def test_a_device_from_which_nothing_came_fails():
    class Dead(Device):
        def run(self, frames):
            return Observation(None)

    compiled(lambda job: Artifact(device=Dead())).run(4).assert_fails("outputs", match="none of the 4 frames")


def test_a_mistyped_status_or_rate_is_an_error():
    with pytest.raises(ValueError, match="not 'fail'"):
        Check("protocol", "fail", "executed", "")
    with pytest.raises(ValueError, match="cycles_per_frame is a number above 0"):
        Observation({}, cycles_per_frame=0)
