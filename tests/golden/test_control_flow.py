"""If, Loop and Scan, held to onnx's node tests and to onnxruntime."""

import importlib
import warnings

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.backend.test.case import node as node_cases

from accelcheck import BadInput, Bench, Unsupported
from accelcheck.golden import operators
from accelcheck.models.cutting import part_of
from accelcheck.models.lowering import standard_model
from accelcheck.models.onnx_model import OnnxModel

CONSTANTS = """float zero = {0}, float half = {0.5}, float ten = {10}, bool yes = {1}, bool no = {0}, int64 none = {0},
    int64 one = {1}, int64 three = {3}, int64 many = {5000}, int64 endless = {9223372036854775807},
    float[4] table = {1, -2, 3, -4}, float[1, 4] start = {1, 2, 3, 4}"""
POSITIVE = "total = ReduceSum<keepdims = 0>(x) positive = Greater(total, zero)"


def branches(then, otherwise):
    return (
        f"then_branch = t () => (float[1, 4] a) {{ {then} }}, else_branch = e () => (float[1, 4] b) {{ {otherwise} }}"
    )


def body(nodes, more=""):
    return f"body = l (int64 i, bool going, float[1, 4] v) => (bool next, float[1, 4] w{more}) {{ {nodes} }}"


STEP = "next = Identity(going) halved = Mul(v, half) w = Add(halved, x)"
GROW = "size = Abs(x) more = Add(size, half) w = Add(v, more) top = ReduceMax<keepdims = 0>(w) next = Less(top, ten)"
MODELS = {
    "if, constant": f"y = If<{branches('a = Add(x, table)', 'b = RandomNormalLike(x)')}>(yes)",
    "if, on a shape": f"""shape = Shape(x) rows = Gather(shape, none) single = Equal(rows, three)
        y = If<{branches("a = Neg(x)", "b = Mul(x, table)")}>(single)""",
    "if, on the input": f"{POSITIVE} y = If<{branches('a = Add(x, table)', 'b = Neg(x)')}>(positive)",
    "if, between constants": f"{POSITIVE} y = If<{branches('a = Identity(start)', 'b = Neg(start)')}>(positive)",
    "if, guarding an index": f"""scaled = Mul(x, ten) size = Abs(scaled) index = Cast<to = 7>(size)
        top = ReduceMax<keepdims = 0>(index) fits = LessOrEqual(top, three)
        y = If<{branches("picked = Gather(table, index) a = Add(picked, x)", "b = Neg(x)")}>(fits)""",
    "if, guarding a logarithm": f"""least = ReduceMin<keepdims = 0>(x) fits = Greater(least, zero)
        y = If<{branches("a = Log(x)", "b = Neg(x)")}>(fits)""",
    "if, nested": f"""{POSITIVE} y = If<{
        branches(
            "large = Greater(total, half) a = If<then_branch = u () => (float[1, 4] c) { c = Mul(x, total) }, "
            "else_branch = f () => (float[1, 4] d) { d = Add(x, table) }>(large)",
            "b = Neg(x)",
        )
    }>(positive)""",
    "for": f"y = Loop<{body(STEP)}>(three, yes, x)",
    "for, with no condition": f'y = Loop<{body(STEP)}>(three, "", start)',
    "for, of no turn": f"y = Loop<{body(STEP)}>(none, yes, x)",
    "for, too long to unroll": f"twice = Add(many, many) y = Loop<{body(STEP)}>(twice, yes, x)",
    "for, with a scan output": f"""last, all = Loop<{
        body(STEP + " picked = Gather(table, i) s = Mul(w, picked)", ", float[1, 4] s")
    }>(three, yes, x) y = ReduceMax<axes = [0], keepdims = 0>(all)""",
    "for, as often as the input says": f"""top = ReduceMax<keepdims = 0>(x) scaled = Mul(top, ten)
        trips = Cast<to = 7>(scaled) y = Loop<{body(STEP)}>(trips, yes, x)""",
    "while, on a counter": f'y = Loop<{body("next = Less(i, three) w = Add(v, x)")}>("", yes, x)',
    "while, of a few turns at most": f"eight = Constant<value = int64 {{8}}>() y = Loop<{body(GROW)}>(eight, yes, x)",
    "while": f"y = Loop<{body(GROW)}>(endless, yes, x)",
    "while, perhaps of no turn": f'{POSITIVE} y = Loop<{body(GROW)}>("", positive, x)',
    "while, that ends before its index does": f"""eight = Constant<value = int64 {{8}}>() y = Loop<{
        body(
            "picked = Gather(table, i) w = Add(v, picked) top = ReduceMax<keepdims = 0>(x) "
            "large = Greater(top, half) early = Less(i, three) next = And(large, early)"
        )
    }>(eight, yes, x)""",
    "while, endless in the branch not taken": f"""{POSITIVE} y = If<{
        branches(
            "a = Loop<"
            + body("step = Add(total, half) w = Add(v, step) top = ReduceMax<keepdims = 0>(w) next = Less(top, ten)")
            + ">(endless, yes, x)",
            "b = Neg(x)",
        )
    }>(positive)""",
    "if in a loop": f"""{POSITIVE} y = Loop<{
        body("next = Identity(going) w = If<" + branches("a = Add(v, x)", "b = Mul(v, table)") + ">(positive)")
    }>(three, yes, x)""",
    "loop in a while": f"""y = Loop<{
        body(
            "w = Loop<body = m (int64 j, bool on, float[1, 4] p) => (bool still, float[1, 4] q) "
            "{ still = Identity(on) q = Add(p, half) }>(i, yes, v) "
            "top = ReduceMax<keepdims = 0>(w) next = Less(top, ten)"
        )
    }>(endless, yes, x)""",
    "scan": """first = Constant<value = float[1] {0}>()
        last, y = Scan<num_scan_inputs = 2, scan_input_axes = [1, -1], scan_input_directions = [0, 1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = s (float[1] kept, float[1] p, float[1] q) => (float[1] sum, float[1] out) <float two = {2}> {
                product = Mul(p, half) sum = Add(kept, product) doubled = Mul(q, two) out = Sub(sum, doubled) }
        >(first, x, x)""",
}


def parsed(nodes, opset=17):
    text = f"g (float[1, 4] x) => (float[1, 4] y) <{CONSTANTS}> {{ {nodes} }}"
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')
    return OnnxModel("parsed", lambda: proto)


def frames(count=40):
    rng = np.random.default_rng(0)
    return ((rng.random((count, 4)) - rng.random((count, 1)) * 0.9) * rng.random((count, 1))).astype(np.float32)


def by_onnxruntime(proto, x):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return np.concatenate([session.run(None, {"x": row[None]})[0] for row in x])


@pytest.mark.parametrize("name", MODELS)
def test_golden_agrees_with_onnxruntime(name):
    model, x = parsed(MODELS[name]), frames(2 if "too long" in name else 40)
    expected = by_onnxruntime(model.proto, x)
    np.testing.assert_allclose(model.golden(x), expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(by_onnxruntime(standard_model(model), x), expected)


@pytest.mark.parametrize("name", ["if, guarding an index", "if in a loop", "while", "scan"])
def test_a_runtime_passes_and_wrong_outputs_fail(name):
    pytest.importorskip("onnxruntime")
    build = Bench("cpu").compile(parsed(MODELS[name]))
    build.run().assert_matches_golden()
    run = build.run(inputs=frames())
    run.assert_matches_golden()
    build.run(inputs=frames(), device_outputs=run.outputs["y"] * 1.01).assert_fails("outputs")


def test_only_a_loop_that_cannot_be_unrolled_stays():
    stay = [
        name for name in MODELS if any(node.op in ("If", "Loop", "Scan") for node in parsed(MODELS[name]).graph.nodes)
    ]
    assert "while" in stay
    assert not {"for", "while, on a counter", "while, of a few turns at most", "scan", "if, nested"} & set(stay)


def test_a_loop_computes_in_float64_if_it_is_given_that():
    graph = parsed(f'y = Loop<{body(GROW)}>("", yes, x)').graph
    loop = next(node for node in graph.nodes if node.op == "Loop")
    operands = [graph.constants.get(name) for name in loop.inputs]
    for place, name in enumerate(loop.inputs):
        if name in graph.tensors:
            tensor = graph.tensors[name]
            operands[place] = np.full(tensor.shape, True if tensor.dtype == bool else 2.0**-40)
    assert operators.apply(loop, operands)[0].max() == 10 + 21 * 2.0**-40


def test_a_node_comes_after_what_its_graphs_capture():
    model = parsed(f"y = If<{branches('a = Add(late, table)', 'b = Neg(x)')}>(yes) late = Relu(x)")
    expected = np.maximum(frames(), 0) + np.float32([1, -2, 3, -4])
    np.testing.assert_array_equal(model.golden(frames()), expected)
    onnx.checker.check_model(standard_model(model), full_check=True)
    np.testing.assert_array_equal(part_of(model, [], ["y"]).golden(frames()), expected)


@pytest.mark.parametrize(
    ("nodes", "kind", "said"),
    [
        (
            f"{POSITIVE} y = If<{branches('a = Neg(x)', 'b = Transpose(x)')}>(positive)",
            Unsupported,
            r"\(If\): a result has the shape \(1, 4\) or \(4, 1\), by which branch is taken",
        ),
        (
            f"y = Loop<{body('w = Concat<axis = 1>(v, x) top = ReduceMax<keepdims = 0>(w) next = Less(top, ten)')}>"
            "(three, yes, x)",
            Unsupported,
            "by the number of turns",
        ),
        (
            f"z, y = Loop<{body(GROW + ' s = Neg(w)', ', float[1, 4] s')}>(three, yes, x)",
            Unsupported,
            "the length of its scan outputs",
        ),
        (f"y = Loop<{body(STEP)}>(endless, yes, x)", Unsupported, "too long.*20,000 nodes"),
        (f'y = Loop<{body(GROW)}>(three, "", x)', Unsupported, "no condition among its inputs"),
        (f"y = If<{branches('a = Neg(absent)', 'b = Neg(x)')}>(yes)", BadInput, "'absent', which nothing computes"),
        (f"y = If<{branches('a = RandomNormalLike(x)', 'b = Neg(x)')}>(yes)", Unsupported, r"If_0\[then\]/.*random"),
        (f"c = Greater(x, zero) y = If<{branches('a = Neg(x)', 'b = Neg(x)')}>(c)", BadInput, "must hold one value"),
        (f"y = Loop<{body(STEP)}>(three, yes)", BadInput, "takes 3 inputs, and is given 2"),
    ],
)
def test_what_cannot_be_checked_is_refused_by_name(nodes, kind, said):
    with pytest.raises(kind, match=said):
        _ = parsed(nodes).graph


def test_frames_on_which_a_loop_does_not_end_are_refused():
    doubling = "w = Add(v, v) top = ReduceMax<keepdims = 0>(w) next = Less(top, ten)"
    model = parsed(f"y = Loop<{body(doubling)}>(endless, yes, x)")
    assert model.golden(np.ones((1, 4))).tolist() == [[16] * 4]
    with pytest.raises(BadInput, match=r"\(Loop\) cannot take these frames.*10,000 turns"):
        model.golden(np.zeros((1, 4)))


def onnx_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in ("if_", "loop", "scan"):
            importlib.import_module(f"{node_cases.__name__}.{name}")
    return [case for case in node_cases._NodeTestCases if case.model.graph.node[0].op_type in ("If", "Loop", "Scan")]


def test_node_tests_pass(subtests):
    passed = set()
    for case in onnx_cases():
        proto = onnx.ModelProto.FromString(case.model.SerializeToString())
        (inputs, expected), ports = case.data_sets[0], [*proto.graph.input, *proto.graph.output]
        if not all(port.type.HasField("tensor_type") for port in ports):
            continue
        given = {info.name: np.asarray(array) for info, array in zip(proto.graph.input, inputs, strict=True)}
        # The length of a scan output must not depend on an input.
        for name in {"trip_count", "cond"} & given.keys() if "trip_count" in given else ():
            proto.graph.initializer.append(onnx.numpy_helper.from_array(given.pop(name), name))
        model = OnnxModel(case.name, lambda proto=proto: proto)
        with subtests.test(case.name):
            if proto.opset_import[0].version == 8:
                with pytest.raises(Unsupported, match="opset 8's Scan"):
                    _ = model.graph
                continue
            got = model.evaluate({port.name: given[port.name].reshape(-1, *port.frame_shape) for port in model.inputs})
            for (name, array), wanted in zip(got.items(), expected, strict=True):
                assert model.graph.tensors[name].shape == wanted.shape
                np.testing.assert_allclose(array.reshape(wanted.shape), wanted)
            passed.add(proto.graph.node[0].op_type)
    assert passed == {"If", "Loop", "Scan"}
