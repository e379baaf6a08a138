"""Every form of every operator that the golden model covers is held to a runtime, or else to the specification."""

from dataclasses import replace
from functools import cache

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.defs import OpSchema

from accelcheck.errors import BadInput
from accelcheck.golden import rowwise
from accelcheck.golden.covered import COVERED, OLDEST_OPSET, spelt
from accelcheck.golden.evaluation import evaluate
from accelcheck.golden.kernels import KERNELS
from accelcheck.golden.operators import apply
from accelcheck.golden.schemas import default_of, schema_of
from accelcheck.models.importer import import_graph
from golden.one_node import SHAPED_BY_VALUES, assert_same, fed_and_fixed, golden, model_of
from golden.operator_cases import CASES

OPTIONAL = OpSchema.FormalParameterOption.Optional
KNOWN = sorted(op for op in COVERED if onnx.defs.has(op))
# No runtime has these versions in full. For a case that fits both, they mean what the other version does.
STAND_INS = {("RNN", 6): 7, ("GRU", 6): 7, ("LSTM", 6): 7, ("RoiAlign", 22): 16, ("Upsample", 10): 9}
STAND_INS |= {("Scatter", 11): 9, ("QuantizeLinear", 28): 25, ("DequantizeLinear", 28): 25, ("Gemm", 29): 13}
STAND_INS |= {("GatherND", 29): 13, ("ScatterElements", 29): 18, ("ScatterND", 29): 18}
STAND_INS |= {("MeanVarianceNormalization", 29): 13}
CONVERSIONS = {"Cast", "CastLike", "DynamicQuantizeLinear", "QuantizeLinear"}
# A node may have it, but a model that reads it is refused.
REFUSED = {"Dropout": {f"mask? in opset {opset}" for opset in (6, 7, 10)}}
INERT = {
    # They repeat what the shapes or the outputs say.
    *("Conv kernel_shape", "ConvInteger kernel_shape", "ConvTranspose kernel_shape", "DeformConv kernel_shape"),
    *("QLinearConv kernel_shape", "RNN hidden_size", "GRU hidden_size", "LSTM hidden_size", "Gemm broadcast"),
    *("RNN output_sequence", "GRU output_sequence", "LSTM output_sequence", "Split num_outputs"),
    *("BatchNormalization spatial", "BatchNormalization is_test"),
    # Without pads, it is what NOTSET is.
    "auto_pad=VALID",
    # They matter only in training, which is refused.
    *("Dropout ratio", "Dropout seed", "Dropout training_mode"),
    # They allow what golden does anyway: to sort, and to work in float32 or better.
    *("TopK sorted", "Attention softmax_precision"),
}


@cache
def versions_of(op):
    """Each version that is covered, by the oldest opset that has it."""
    schemas = (schema_of(op, opset) for opset in range(OLDEST_OPSET, max(OLDEST_OPSET, COVERED[op].newest) + 1))
    return {max(OLDEST_OPSET, each.since_version): each for each in schemas if each}


def fits(case, opset):
    """Whether the version has the case's attributes, operands and types."""
    schema = versions_of(case.op)[opset]
    types = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    required = {name for name, each in schema.attributes.items() if each.required}
    return (
        case.since <= opset <= case.until
        and required <= set(case.attributes) <= set(schema.attributes)
        and schema.min_input <= len(case.operands) <= schema.max_input
        and len(case.outputs) <= schema.max_output
        and all(
            each.option == OPTIONAL if x is None else type_name(x) in types.get(each.type_str, [each.type_str])
            for x, each in zip(case.operands, schema.inputs, strict=False)
        )
    )


def type_name(x):
    return f"tensor({onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(x.dtype)).lower()})"


def runs_of(op):
    return [(case, opset) for case in CASES if case.op == op for opset in versions_of(op) if fits(case, opset)]


def newest_runs(op):
    return {id(case): (case, opset) for case, opset in runs_of(op)}.values()


def node_and_operands(case):
    inputs = ["" if x is None else f"x{i}" for i, x in enumerate(case.operands)]
    node = helper.make_node(case.op, inputs, [name.strip("-") for name in case.outputs], **case.attributes)
    return node, {name: x for name, x in zip(inputs, case.operands, strict=True) if name}


def by_golden(case, opset):
    node, operands = node_and_operands(case)
    return golden(node, opset, operands)


def by_onnxruntime(case, opset):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    node, operands = node_and_operands(case)
    inputs, constants = fed_and_fixed(node, operands)
    model = model_of(node, opset, inputs, constants)
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def by_openvino(case, opset):
    openvino = pytest.importorskip("openvino")
    node, operands = node_and_operands(case)
    inputs, constants = fed_and_fixed(node, operands)
    core = openvino.Core()
    model = core.read_model(model_of(node, opset, inputs, constants).SerializeToString())
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return list(compiled(list(inputs.values())).to_tuple())


def expected_of(case, opset):
    if callable(case.by):
        results = case.by(*case.operands)
        return list(results) if isinstance(results, tuple) else [results]
    if case.by == "openvino":
        return by_openvino(case, opset)
    other = STAND_INS.get((case.op, opset))
    try:
        return by_onnxruntime(case, other if other and fits(case, other) else opset)
    except Exception as error:
        if "NOT_IMPLEMENTED" not in str(error):
            raise
    return by_openvino(case, opset)


def check_against_others(op):
    for case, opset in runs_of(op):
        label = f"{op} in opset {opset}: {[None if x is None else x.shape for x in case.operands]}, {case.attributes}"
        assert_same(by_golden(case, opset), expected_of(case, opset), label)


def settings_of(case):
    """Its attributes and optional inputs, each with the case that lacks it."""
    declared = {
        i: each.name
        for schema in versions_of(case.op).values()
        for i, each in enumerate(schema.inputs)
        if each.option == OPTIONAL
    }
    for name, value in case.attributes.items():
        rest = replace(case, attributes={key: each for key, each in case.attributes.items() if key != name})
        for text in spelt(value) if COVERED[case.op].attributes[name] else [""]:
            yield f"{name}={text}" if text else name, rest
    for i, x in enumerate(case.operands):
        if x is not None and i in declared:
            yield f"{declared[i]}?", replace(case, operands=(*case.operands[:i], None, *case.operands[i + 1 :]))


def forms_in(op, schema):
    """What the table lists of one version's attributes, inputs and outputs."""
    optional = {each.name for each in (*schema.inputs, *schema.outputs) if each.option == OPTIONAL}
    return set(COVERED[op].attributes) & set(schema.attributes) | {
        f"{name}?" for name in COVERED[op].optional if name in optional
    }


def forms_used(case, schema):
    inputs = [each.name for each, x in zip(schema.inputs, case.operands, strict=False) if x is not None]
    outputs = [each.name for each, name in zip(schema.outputs, case.outputs, strict=False) if name != "-"]
    return {*case.attributes, *(f"{name}?" for name in inputs + outputs)}


def untried(op):
    runs, covered = runs_of(op), COVERED[op]
    missing = set()
    for opset, schema in versions_of(op).items():
        used = [forms_used(case, schema) for case, at in runs if at == opset]
        missing |= {f"{form} in opset {opset}" for form in forms_in(op, schema).difference(*used)}
        missing |= set() if used else {f"opset {opset}"}
    values = {f"{name}={value}" for name, values in covered.attributes.items() for value in values}
    return missing | values - {name for case, _ in runs for name, _ in settings_of(case)}


def differ(outputs, case, opset):
    try:
        others = by_golden(case, opset)
    except BadInput:
        return True
    return not all(
        a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()
        for a, b in zip(outputs, others, strict=True)
    )


def without_effect(op):
    """What no case's result depends on. A default value cannot show an effect, and is left out."""
    effective = {}
    for case, opset in runs_of(op):
        for form, without in settings_of(case):
            name, _, value = form.partition("=")
            is_default = value and value in spelt(default_of(op, opset, name))
            if not (effective.get(form) or is_default or INERT & {form, f"{op} {name.rstrip('?')}"}):
                effective[form] = differ(by_golden(case, opset), without, opset)
    return {form for form, shown in effective.items() if not shown}


@pytest.mark.parametrize("op", KNOWN)
def test_golden_agrees_with_others(op):
    check_against_others(op)


@pytest.mark.parametrize("op", KNOWN)
def test_all_that_is_listed_is_tried_and_has_an_effect(op):
    assert untried(op) == REFUSED.get(op, set())
    assert without_effect(op) == set()


def test_every_case_is_run():
    assert [case for case in CASES if not any(fits(case, opset) for opset in versions_of(case.op))] == []


def test_an_ignored_attribute_is_noticed(monkeypatch):
    kernel = KERNELS["GRU"]

    def unclipped(node, *operands):
        return kernel(replace(node, attributes={k: v for k, v in node.attributes.items() if k != "clip"}), *operands)

    monkeypatch.setitem(KERNELS, "GRU", unclipped)
    assert without_effect("GRU") == {"clip"}
    with pytest.raises(AssertionError, match=r"GRU in opset 6: .*'clip'"):
        check_against_others("GRU")


def test_a_form_with_no_case_is_noticed(monkeypatch):
    listed = replace(COVERED["RoiAlign"], attributes={**COVERED["RoiAlign"].attributes, "mode": ["avg", "max"]})
    monkeypatch.setitem(COVERED, "RoiAlign", listed)
    monkeypatch.setitem(COVERED, "BatchNormalization", replace(COVERED["BatchNormalization"], optional=["saved_mean"]))
    assert untried("RoiAlign") == {"mode=max"}
    assert untried("BatchNormalization") == {f"saved_mean? in opset {opset}" for opset in (6, 7, 9)}


def stacked_and_apart(case, opset, rows):
    """If golden stacks this model's frames, its outputs for 100 batches at once, and for a few of them alone."""
    node, operands = node_and_operands(case)
    inputs, constants = fed_and_fixed(node, operands)
    inputs = {name: x[:rows] for name, x in inputs.items() if x.ndim}
    try:
        graph = import_graph(model_of(node, opset, inputs, constants), {})
    except BadInput:  # It has no input with rows, or its constants need more of them.
        return
    if not graph.rowwise:
        return
    x, rng = inputs["x0"], np.random.default_rng(0)
    batches = rng.choice(x.ravel(), (100, *x.shape))
    stacked = evaluate(graph, {"x0": np.concatenate(batches)}, graph.outputs)
    for index in (0, 1, 99):
        apart = golden(node, opset, operands | {"x0": batches[index]})
        yield [stacked[name][index * len(x) : (index + 1) * len(x)] for name in graph.outputs], apart


@pytest.mark.parametrize("op", KNOWN)
def test_a_frame_does_not_depend_on_those_it_is_stacked_with(op):
    for case, opset in newest_runs(op):
        for rows in (1, None):
            for stacked, apart in stacked_and_apart(case, opset, rows):
                assert_same(stacked, apart, f"{op}: {case.attributes}")


def test_rows_that_are_wrongly_stacked_are_noticed(monkeypatch):
    monkeypatch.setattr(rowwise, "by_rule", lambda *arguments: True)
    with pytest.raises(AssertionError, match=r"Softmax: \{'axis': 0"):
        test_a_frame_does_not_depend_on_those_it_is_stacked_with("Softmax")


def float_runs(op):
    """The cases that take ordinary floats."""
    for case, opset in newest_runs(op):
        if any(x.dtype == np.float32 and x.size and np.abs(x).max() < 99 for x in case.operands[:1]):
            yield case, opset


def with_first(case, first):
    return replace(case, operands=(first, *case.operands[1:]))


def held_values(case, opset, x):
    """The float32 model's outputs as golden holds them when it is fed `x`, before they get their declared types."""
    node, operands = node_and_operands(case)
    graph = import_graph(model_of(node, opset, *fed_and_fixed(node, operands)), {})
    values = {**graph.constants, "x0": x}
    for part in graph.nodes:
        values.update(zip(part.outputs, apply(part, [values.get(name) for name in part.inputs]), strict=True))
    return [values[name] for name in graph.outputs if name not in graph.constants]


def check_float64(op):
    """A change that float32 cannot hold has the same effect, in proportion, as one a thousand times as large."""
    for case, opset in float_runs(op):
        x = case.operands[0].astype(np.float64)
        change = np.random.default_rng(0).uniform(0.5, 1, x.shape)
        near, nearer, nearest = (held_values(case, opset, x + size * change) for size in (1e-7, 2e-10, 1e-10))
        for a, b, c in zip(near, nearer, nearest, strict=True):
            if a.dtype.kind == "f":
                assert a.dtype == np.float64
                np.testing.assert_allclose((b - c) * 999, a - c, rtol=0.01, atol=1e-10, err_msg=str(case.attributes))


ON_FLOATS = [op for op in KNOWN if op not in CONVERSIONS | SHAPED_BY_VALUES | {"Shape", "Size"} and any(float_runs(op))]


@pytest.mark.parametrize("op", ON_FLOATS)
def test_one_float64_operand_keeps_all_in_float64(op):
    check_float64(op)


def test_a_step_in_float32_is_noticed(monkeypatch):
    monkeypatch.setitem(KERNELS, "Exp", lambda node, x: np.exp(x.astype(np.float32)).astype(x.dtype))
    with pytest.raises(AssertionError, match="Not equal"):
        check_float64("Exp")


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("op", ["MatMul", "Softmax", "ReduceMean", "Erf", "InstanceNormalization", "Concat", "LSTM"])
def test_narrow_floats_are_rounded_once(op, narrow):
    case, opset = next(float_runs(op))
    operands = tuple(x.astype(narrow) for x in case.operands)
    wide = by_onnxruntime(replace(case, operands=tuple(x.astype(np.float32) for x in operands)), opset)
    expected = [y.astype(narrow) for y in wide]
    assert_same(by_golden(replace(case, operands=operands), opset), expected, op, float(ml_dtypes.finfo(narrow).eps))


@pytest.mark.parametrize("op", ["LayerNormalization", "InstanceNormalization", "MeanVarianceNormalization"])
def test_a_large_mean_does_not_swamp_the_variance(op):
    case, opset = next(float_runs(op))
    case = replace(case, operands=tuple(each.astype(np.float64) for each in case.operands))
    x = case.operands[0]
    assert_same(by_golden(with_first(case, x + 1e8), opset), by_golden(with_first(case, x), opset), op)
