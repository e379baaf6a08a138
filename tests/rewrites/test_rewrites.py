import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from accelcheck import BadInput, CheckFailed, CompilerFailure, MissingTool
from accelcheck.rewrites import Package, Rewriter, chain
from projects import project  # noqa: F401

POOL = ("MaxPool", {"kernel_shape": [2, 2]})
QUANT = ("Quant", 0.5, 0, 4, {"signed": 1, "narrow": 0, "rounding_mode": "ROUND"})


def giving(model):
    """A rewrite whose result is this model."""
    return lambda proto: model.proto


def pooled(scale, swapped=False):
    steps = [("Mul", scale), POOL]
    return chain((1, 1, 2, 2), *steps[:: -1 if swapped else 1])


def test_a_right_rewrite_passes():
    Rewriter()(pooled(0.3), giving(pooled(0.3, swapped=True))).assert_kept(changed=True, ops=["MaxPool", "Mul"])


def test_a_negative_scale_moved_past_a_max_pool():
    rewritten = Rewriter()(pooled(-1), giving(pooled(-1, swapped=True)), inputs=[[1, 2, 3, 4]])
    with pytest.raises(CheckFailed, match="got -4, expected -1"):
        rewritten.assert_kept()


def test_a_lowering_that_drops_the_bias():
    weight = np.ones((1, 1, 1, 1))
    model, lowered = chain((1, 1, 1, 1), ("Conv", weight, [5])), chain((1, 1, 1, 1), ("MatMul", weight))
    with pytest.raises(CheckFailed, match="got 0, expected 5"):
        Rewriter()(model, giving(lowered), inputs=[[0]]).assert_kept()


def test_boundary_values_find_what_random_ones_do_not():
    """Thresholds send every tie up, and the quantizer sends half of them down."""
    model = chain((1, 4), QUANT)
    steps = ("MultiThreshold", [np.arange(-7.5, 7) / 2], {"out_scale": 0.5, "out_bias": -4.0})
    rewrite = giving(chain((1, 4), steps))
    Rewriter()(model, rewrite, inputs=np.random.default_rng(0).uniform(-5, 5, (1000, 4))).assert_kept()
    with pytest.raises(CheckFailed, match="frames differ"):
        Rewriter()(model, rewrite).assert_kept()


def test_zero_is_a_boundary():
    thresholded = chain((1, 4), ("MultiThreshold", [[0]], {"out_scale": 2.0, "out_bias": -1.0}))
    with pytest.raises(CheckFailed, match="got 1, expected 0"):
        Rewriter()(chain((1, 4), "Sign"), giving(thresholded)).assert_kept()


def test_the_input_model_must_be_left_alone():
    def renames(proto):
        proto.graph.node[0].name = "new"

    model = pooled(2)
    with pytest.raises(CheckFailed, match="input-kept: the rewrite changed the model that it was given"):
        Rewriter()(model, renames).assert_kept()
    assert model.proto.graph.node[0].name == "Mul_0"
    (rewriter := Rewriter())(model, renames, in_place=True).assert_kept(changed=False)
    assert rewriter.bench.result().verdict == "passed"


@pytest.mark.parametrize(
    ("result", "expected", "said"),
    [
        (pooled(2), {"changed": True}, "Mul, MaxPool was not changed; expected a change"),
        (pooled(2, swapped=True), {"changed": False}, "became MaxPool, Mul; expected no change"),
        (pooled(2), {"ops": ["MaxPool", "Mul"]}, "expected MaxPool, Mul"),
        (pooled(np.nextafter(np.float32(2), 3)), {"changed": False}, "expected no change"),
    ],
)
def test_structure(result, expected, said):
    with pytest.raises(CheckFailed, match=f"structure: .*{said}"):
        Rewriter()(pooled(2), giving(result)).assert_kept(**expected)


def test_a_wrong_shape_fails():
    with pytest.raises(CheckFailed, match="has shape"):
        Rewriter()(pooled(2), giving(chain((1, 1, 2, 2), "Relu"))).assert_kept()


def dangling(proto):
    proto = onnx.load_from_string(proto.SerializeToString())
    del proto.graph.node[0]
    return proto


@pytest.mark.parametrize(
    ("rewrite", "said"),
    [
        (lambda proto: proto.nothing, "raised AttributeError"),
        (lambda proto: (proto, False), "returned a tuple"),
        (dangling, "which nothing computes"),
        (giving(chain((1, 4), "Relu")), "input shapes"),
    ],
)
def test_a_rewrite_that_breaks(rewrite, said):
    with pytest.raises(CompilerFailure, match=said):
        Rewriter()(pooled(2), rewrite)


def test_an_operator_that_does_not_exist_fails_the_rewrite_and_does_not_skip_it():
    def misspell(proto):
        proto.graph.node[-1].op_type = "MaxPol"

    with pytest.raises(CompilerFailure, match="has no operator 'MaxPol'"):
        Rewriter()(pooled(2), misspell)


def test_transformations_of_qonnx_here_and_in_a_child():
    pytest.importorskip("qonnx")
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.transformation.general import ConvertDivToMul, ConvertSubToAdd

    model = chain((1, 4), ("Sub", [0.3]), ("Div", [0.7]))
    Rewriter()(ModelWrapper(model.proto), [ConvertSubToAdd(), ConvertDivToMul()]).assert_kept(ops=["Add", "Mul"])
    qonnx = Package("qonnx")
    Rewriter()(model.proto, qonnx("qonnx.transformation.general.ConvertSubToAdd")).assert_kept(ops=["Add", "Div"])
    with pytest.raises(BadInput, match="an instance of a Transformation"):
        Rewriter()(model, ConvertSubToAdd)
    with pytest.raises(BadInput, match="unable to find the rewrite"):
        Rewriter()(model, qonnx("qonnx.transformation.general.Misspelt"))


def test_a_package_that_is_not_installed():
    with pytest.raises(MissingTool, match="is not installed") as raised:
        Rewriter()(pooled(2), Package("no-such-rewrites")("none.Such"))
    assert raised.value.needed_for == "no-such-rewrites"


def test_a_wrong_rewrite_is_one_failed_case(project):  # noqa: F811
    project.makepyfile(
        test_suite="""
        import accelcheck
        from accelcheck.rewrites import chain

        @accelcheck.matrix(scale=[2.0, -2.0, 0.5])
        def test_swap(accel_rewrite, scale):
            steps = [("Mul", scale), ("MaxPool", {"kernel_shape": [2, 2]})]
            swap = lambda proto: chain((1, 1, 4, 4), *steps[::-1]).proto
            accel_rewrite(chain((1, 1, 4, 4), *steps), swap).assert_kept(changed=True)
        """
    )
    result = project.runpytest()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["Again: pytest*test_swap?scale=-2.0?*"])


def test_a_package_runs_in_the_python_that_its_variable_names(tmp_path, monkeypatch):
    """That Python has onnx and onnxruntime, and like any other environment no accelcheck."""
    pytest.importorskip("onnxruntime")
    from accelcheck_runtimes import optimizer

    python = tmp_path / "python"
    site = Path(onnx.__file__).parents[1]
    python.write_text(f'#!/bin/sh\nPYTHONPATH={site} exec {sys.executable} -S "$@"')
    python.chmod(0o755)
    runtime = Package("onnxruntime")
    monkeypatch.setenv("ACCELCHECK_ONNXRUNTIME_PYTHON", str(python))
    with pytest.raises(BadInput, match="No module named 'accelcheck_runtimes'"):
        Rewriter()(pooled(2), runtime("accelcheck_runtimes.optimizer.optimize"))
    Rewriter()(chain((1, 4), "Identity", "Relu"), runtime(f"{optimizer.__file__}:optimize")).assert_kept(ops=["Relu"])
    monkeypatch.setenv("ACCELCHECK_ONNXRUNTIME_PYTHON", str(tmp_path / "absent"))
    with pytest.raises(MissingTool, match="absent"):
        Rewriter()(pooled(2), runtime(f"{optimizer.__file__}:optimize"))
