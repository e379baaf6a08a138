"""The CPU backends, on the real compilers."""

import importlib.util

import numpy as np
import pytest

from accelcheck import BadInput, Bench, CheckFailed, CompilerFailure, MissingTool, Unsupported
from accelcheck.ir.calls import from_calls
from accelcheck.models.writer import Writer
from accelcheck.operators import conv2d, dense
from accelcheck.rewrites import chain, model_of
from accelcheck_runtimes.backend import Runtime
from projects import project  # noqa: F401


def bench(name="onnxruntime"):
    if not importlib.util.find_spec(name):
        pytest.skip(f"{name} is not installed")
    return Bench("cpu", name)


@pytest.mark.parametrize("name", ["onnxruntime", "tvm", "iree", "openvino"])
def test_inputs_and_outputs_keep_their_places(name):
    writer = Writer()
    b, a = writer.input("b:0", (2, 3)), writer.input("a/x", (2, 3))
    quantized = writer.node("Quant", writer.node("Sub", b, a), *map(writer.constant, (0.11, 0, 4)), signed=1, narrow=0)
    run = bench(name).compile(model_of(writer, quantized, writer.node("Relu", a))).run(frames=5)
    run.assert_matches_golden()
    assert [array.shape for array in run.outputs.values()] == [(5, 3), (5, 3)]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("model", ["tfc-w1a1", "tfc-w4a4", "cnv-w2a2", "resnet"])
def test_whole_qonnx_networks(model, optimize):
    bench().compile(model, optimize=optimize).run(frames=10).assert_matches_golden()


@pytest.mark.parametrize("name", ["TFC_1W1A", "TFC_2W2A"])
def test_files_of_the_qonnx_zoo(corpus, name):
    bench().compile(corpus / "qonnx" / f"{name}.onnx").run().assert_matches_golden()


def test_a_fault_is_pinned_to_its_layer():
    """onnxruntime pads this pool as if it had no dilation, which gives the right shape and shifted windows."""
    pool = ("MaxPool", {"kernel_shape": [2], "dilations": [2], "strides": [2], "auto_pad": "SAME_LOWER"})
    run = bench().compile(chain((1, 1, 2), "Tanh", pool, "Sigmoid")).run()
    assert "First wrong layer: MaxPool_1, frame" in run.checks["outputs"].message


def test_the_model_kept_under_out_gives_the_kept_outputs(cli, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert cli("verify", "tfc-w2a2", "--target", "cpu", "--frames", 3, "--out", tmp_path)[0] == 0
    session = onnxruntime.InferenceSession(tmp_path / "compiler_input.onnx")
    (port,) = session.get_inputs()
    again = [session.run(None, {port.name: frame[None]})[0][0] for frame in np.load(tmp_path / "inputs.npy")]
    np.testing.assert_allclose(again, np.load(tmp_path / "outputs.npy"), atol=1e-5)


def test_a_build_outlives_the_process_that_made_it():
    builds = [bench().compile(dense(outputs=count)) for count in range(1, 8)]
    builds[0].run(frames=2).assert_matches_golden()
    Runtime("onnxruntime").worker.close()
    builds[-1].run(frames=2).assert_matches_golden()


def test_what_a_compiler_says_it_lacks_is_no_fault():
    with pytest.raises(Unsupported, match="Dilation not supported"):
        bench().compile(conv2d(pads="same_upper", dilation=2)).run()


@pytest.mark.parametrize(
    ("options", "said"),
    [({"optimize": "no"}, "true or false"), ({"provider": "NPU"}, "has no provider"), ({"time_limit": 0}, "above 0")],
)
def test_bad_options(options, said):
    with pytest.raises(BadInput, match=said):
        bench().compile(dense(), **options)


@pytest.mark.parametrize("shape", [(1, 1), (1, 16), (1, 1, 10), (10, 1)])
def test_no_wrong_shape_is_reshaped_into_the_right_one(shape):
    assert from_calls(dense(outputs=10).graph, {"output": np.zeros((3, *shape))}, 3)["output"].shape != (3, 10)


def test_a_lost_batch_axis_is_not_taken_for_the_frames_axis():
    with pytest.raises(CompilerFailure, match=r"shape \(10,\), not \(1, 10\)"):
        from_calls(dense(outputs=10).graph, {"output": np.zeros((3, 10))}, 3)


def test_offload_on_tvms_own_partitioner():
    accel = bench("tvm")
    build = accel.compile(
        chain((1, 2, 4, 4), ("Conv", np.ones((2, 2, 3, 3))), "Relu", "Floor"), partition="example_npu"
    )
    build.assert_check("offload")
    build.assert_offloaded("conv2d", "relu")
    build.assert_not_offloaded("floor")
    assert len(accel.result().details["host_nodes"]) == 1
    with pytest.raises(CheckFailed, match=r"expected on the accelerator, but on the host: floor_\d"):
        build.assert_offloaded()
    with pytest.raises(CheckFailed, match="expected on the host"):
        build.assert_not_offloaded("conv2d")
    with pytest.raises(BadInput, match="Did you mean 'conv2d'"):
        build.assert_not_offloaded("conv2")
    # TVM's wheel has the patterns and no code generator, so nothing may claim to have run.
    assert build.run(frames=2).checks["outputs"].status == "skipped"


def test_offload_fails_when_everything_falls_back():
    build = bench("tvm").compile(chain((1, 4), "Floor"), partition="example_npu")
    with pytest.raises(CheckFailed, match="0 of 1 nodes"):
        build.assert_check("offload")
    build.run(frames=2).assert_matches_golden()


def test_offload_from_onnxruntimes_providers():
    bench().compile(conv2d(), provider="CPUExecutionProvider", optimize=False).assert_offloaded("Conv")
    with pytest.raises(CheckFailed, match="does not partition"):
        bench().compile(conv2d()).assert_offloaded("Conv")


def test_another_python_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("ACCELCHECK_TVM_PYTHON", str(tmp_path / "python"))
    with pytest.raises(MissingTool, match=f"tvm is not installed in {tmp_path}.*pip install apache-tvm"):
        Bench("cpu", "tvm").compile(dense())


def test_a_compiler_that_segfaults_is_one_failed_case(project):  # noqa: F811
    project.makepyfile(
        driver="""
        import ctypes
        VERSION, REFUSAL = "1.0", "never"

        def build(model):
            if b"Tanh" in model:
                ctypes.string_at(0)
            return lambda inputs: [inputs["input"].clip(0)], None
        """,
        conftest="""
        from pathlib import Path
        from accelcheck_runtimes.backend import Runtime

        def accelcheck_backends():
            backend = Runtime("iree", name="fragile")
            backend.driver = Path(__file__).with_name("driver.py")
            return [backend]
        """,
        test_suite="""
        import accelcheck
        from accelcheck.operators import elementwise

        @accelcheck.matrix(elementwise, size=[2, 3],
                           op=["relu", "tanh"], where=lambda size, op: (size, op) != (3, "tanh"))
        def test_op(accel, model):
            accel.compile(model).run(frames=2).assert_matches_golden()
        """,
    )
    result = project.runpytest("--accel-target=cpu", "--accel-backend=fragile")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*.F.*", "*fragile was killed by signal 11*", "*failed (compile)*"])
