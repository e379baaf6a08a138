"""An invalid model is bad input, and never a compiler's failure. What only describes inner tensors may be sloppy."""

import onnx
import onnx.parser
import pytest

BRANCH = "t () => ({0}[B, 4] a) {{ a = Neg(x) }}"
CONSTANTS = "<int64 whole = {1}, double wide = {1}, bool yes = {1}>"


@pytest.fixture
def verify(cli, tmp_path):
    pytest.importorskip("onnxruntime")

    def run(nodes, output="float[B, W]", inner=()):
        text = f'<ir_version: 8, opset_import: ["": 17]> g (float[B, W] x) => ({output} y) {CONSTANTS} {{ {nodes} }}'
        proto = onnx.parser.parse_model(text)
        proto.graph.value_info.extend(inner)
        onnx.save(proto, tmp_path / "model.onnx")
        return cli("verify", tmp_path / "model.onnx", "--target", "cpu", "--frames", "10")

    return run


@pytest.mark.parametrize(
    ("nodes", "output", "said"),
    [
        ("y = Add(x, whole)", "float[B, W]", "(Add) is not valid ONNX: 'x' is float32 and 'whole' is int64"),
        ("y = Max(x, x, wide)", "float[B, W]", "'x' is float32 and 'wide' is float64"),
        ("y = Where(yes, x, wide)", "float[B, W]", "'x' is float32 and 'wide' is float64"),
        ("y = Relu(x)", "int32[B, W]", "the output 'y' is declared as int32, but holds float32"),
        ("y = Less(x, x)", "float[B, W]", "the output 'y' is declared as float32, but holds bool"),
        ("y = Relu(x) y = Neg(x)", "float[B, W]", "2 nodes make the tensor 'y'"),
        (
            f"y = If<then_branch = {BRANCH.format('int32')}, else_branch = {BRANCH.format('float')}>(yes)",
            "float[B, W]",
            "(If): its graph's 'a' is declared as int32, but holds float32",
        ),
    ],
)
def test_an_invalid_model_is_bad_input(verify, nodes, output, said):
    status, printed = verify(nodes, output)
    assert (status, said in printed, "--dim" in printed) == (2, True, False), printed


def test_operands_may_differ_where_the_operator_allows_it(verify):
    assert verify("y = Pow(x, whole)")[0] == 0


def test_wrong_notes_on_inner_tensors_do_no_harm(verify):
    wrong = onnx.helper.make_tensor_value_info("t", onnx.TensorProto.INT32, [7])
    assert verify("t = Tanh(x) y = Add(t, x)", inner=[wrong])[0] == 0
