"""Whether frames can be stacked: the answer, and that golden computes the same either way."""

import numpy as np
import onnx.parser
import pytest

from accelcheck import Bench, Unsupported, load
from accelcheck.golden import rowwise
from accelcheck.models import importer
from accelcheck.models.onnx_model import OnnxModel


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()"


def floats(name, shape, *values):
    return f"{name} = Constant<value = float{list(shape)} {{{', '.join(map(str, values))}}}>()"


def parsed(shape, nodes, opset=18):
    text = f"g (float{list(shape)} x) => (float[1] y) {{ {nodes} }}"
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')
    return OnnxModel("parsed", lambda: proto)


INDEX = "below = Less(x, x) index = Cast<to = 7>(below)"
PICTURE = (1, 2, 2, 2)
APART = {
    "resize by scales": (PICTURE, f"{floats('s', [4], 1, 1, 2, 2)} y = Resize(x, , s)"),
    "resize to sizes": (PICTURE, f'{ints("s", 1, 2, 3, 5)} y = Resize<mode = "linear">(x, , , s)', 13),
    "resize a batch to sizes": ((3, 1, 2, 2), f"{ints('s', 3, 1, 4, 4)} y = Resize(x, , , s)"),
    "reshape a batch": ((3, 4), f"{ints('s', 3, 2, 2)} y = Reshape(x, s)"),
    "expand": ((1, 1, 2), f"{ints('s', 1, 3, 2)} y = Expand(x, s)"),
    "expand a batch": ((2, 1), f"{ints('s', 2, 3)} y = Expand(x, s)"),
    "tile": ((2, 2), f"{ints('s', 1, 3)} y = Tile(x, s)"),
    "slice": ((1, 4), f"{ints('a', 1)} {ints('b', 3)} y = Slice(x, a, b, a)"),
    "slice up to the batch size": ((2, 4), f"{ints('a', 0, 1)} {ints('b', 2, 3)} y = Slice(x, a, b)"),
    "slice up to a far row": ((1, 4), f"{ints('a', 0, 1)} {ints('b', 100, 3)} y = Slice(x, a, b)"),
    "slice by attributes": ((1, 4), "y = Slice<starts = [0, 1], ends = [1, 3]>(x)", 9),
    "add rows that are alike": ((2, 2), f"{floats('c', [2, 2], 1, 2, 1, 2)} y = Add(x, c)"),
    "look up": ((1, 3), f"{INDEX} {floats('t', [2, 1], 5, 7)} e = Gather(t, index) y = ReduceSum(e, a) {ints('a', 2)}"),
    "gather within rows": ((1, 3), "index = ArgMax<axis = 1>(x) y = GatherElements<axis = 1>(x, index)"),
    "attention": ((1, 3, 2), "t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)"),
    "einsum": ((1, 3, 2), 'y = Einsum<equation = "bij,bkj->bik">(x, x)'),
    "top k": ((2, 4), f"{ints('k', 2)} y, i = TopK(x, k)"),
    "running sum": ((1, 4), "a = Constant<value = int64 {1}>() y = CumSum(x, a)"),
    "is nan": ((1, 1), "b = IsNaN(x) y = Where(b, x, x)"),
    "acos": ((1, 4), "y = Acos(x)"),
    "softmax of one": ((1, 1), "y = Softmax<axis = 1>(x)"),
    "triangles": ((1, 3, 3), "y = Trilu(x)"),
    "pad": ((1, 4), f'{ints("p", 0, 1, 0, 2)} y = Pad<mode = "reflect">(x, p)'),
    "large": ((1, 8, 32, 32), f"{ints('a', 1)} y = ReduceMax(x, a)"),
}
MIXED = {
    "softmax": ((1, 4), "y = Softmax<axis = 0>(x)"),
    "old softmax": ((1, 4), "y = Softmax<axis = 0>(x)", 11),
    "large softmax": ((1, 9000), "y = Softmax<axis = 0>(x)"),
    "hardmax": ((1, 1), "y = Hardmax<axis = 0>(x)"),
    "sum": ((1, 4), f"{ints('a', 0)} y = ReduceSum(x, a)"),
    "maximum of all": ((1, 4), "m = ReduceMax(x) y = Sub(x, m)"),
    "top k": ((1, 4), f"{ints('k', 1)} y, i = TopK<axis = 0>(x, k)"),
    "sorted rows": ((3, 1), f"{ints('k', 3)} y, i = TopK<axis = 0>(x, k)"),
    "running sum": ((1, 1), "a = Constant<value = int64 {0}>() y = CumSum(x, a)"),
    "norm": ((1, 4), "y = LpNormalization<axis = 0>(x)"),
    "statistics": (PICTURE, "y = MeanVarianceNormalization(x)"),
    "gather across rows": ((1, 3), f"{INDEX} y = GatherElements<axis = 0>(x, index)"),
    "gather a row": ((1, 3), f"{ints('i', 0)} y = Gather(x, i)"),
    "a floor in row 0": (
        (1, 2),
        f"i = Constant<value = int64[1, 2] {{0, 1}}>() {floats('u', [1], -500)} "
        'y = ScatterND<reduction = "max">(x, i, u)',
    ),
    "a far floor in row 0": (
        (1, 9000),
        f"i = Constant<value = int64[1, 1] {{7}}>() {floats('u', [1, 1], -1e6)} "
        'y = ScatterElements<axis = 1, reduction = "max">(x, i, u)',
    ),
    "places in the batch": (PICTURE, "p, i = MaxPool<kernel_shape = [2, 2]>(x) y = Cast<to = 1>(i)"),
    "a far diagonal": ((1, 4), "k = Constant<value = int64 {-100}>() y = Trilu(x, k)"),
    "reversed rows": ((2, 4), f"{ints('a', -1)} {ints('b', -999)} {ints('c', 0)} y = Slice(x, a, b, c, a)"),
    "every hundredth row": ((1, 4), f"{ints('a', 0)} {ints('b', 999)} {ints('s', 100)} y = Slice(x, a, b, a, s)"),
    "shifted rows": ((1, 4), f"{ints('p', 1, 0, -1, 0)} y = Pad(x, p)"),
    "add rows that differ": ((2, 2), f"{floats('c', [2, 2], 1, 2, 1, 3)} y = Add(x, c)"),
    "rows against columns": ((1, 1), "y = MatMul(x, x)"),
    "transposed": ((1, 1, 3), "y = Transpose<perm = [1, 0, 2]>(x)"),
    "einsum": ((1, 2), 'y = Einsum<equation = "ai,bi->ai">(x, x)'),
}


@pytest.mark.parametrize("name", APART)
def test_stacked_frames_give_what_each_batch_gives(name, monkeypatch):
    shape = APART[name][0]
    x = np.random.default_rng(0).uniform(-1, 1, (150 * shape[0], *shape[1:])).astype(np.float32)
    model = parsed(*APART[name])
    assert model.graph.why_not_rowwise == ""
    assert model.graph.rowwise
    stacked = model.golden(x)
    monkeypatch.setattr(importer, "stacking", lambda nodes, *rest: rowwise.Stacking(nodes, obstacle="not tried"))
    by_batch = parsed(*APART[name])
    expected = by_batch.golden(x.reshape(150, *by_batch.inputs[0].frame_shape))
    np.testing.assert_allclose(stacked, expected.reshape(stacked.shape), rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(model.golden(x[:1]), stacked[:1])


@pytest.mark.parametrize("name", MIXED)
def test_a_node_that_mixes_rows_is_found(name):
    graph = parsed(*MIXED[name]).graph
    assert not graph.rowwise
    assert "does not treat every row of the first axis alike and apart" in graph.why_not_rowwise


@pytest.mark.parametrize("name", ["tfc-w2a2", "cnv-w1a1"])
def test_the_rules_only_save_time(name, monkeypatch):
    monkeypatch.setattr(rowwise, "by_rule", lambda *arguments: None)
    assert load(name).graph.why_not_rowwise == ""


def test_a_backend_that_needs_a_batch_says_what_is_in_the_way():
    pytest.importorskip("hls4ml")
    with pytest.raises(Unsupported, match=r"first axis is the batch, but node 'Softmax_0' \(Softmax\)"):
        Bench("pynq", "hls4ml").compile(parsed(*MIXED["softmax"]))
