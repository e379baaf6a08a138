"""Vela's own address and dependency arithmetic agrees with the verifier's, on generated operations."""

import importlib
import random
from types import SimpleNamespace

import pytest

import accelcheck
from accelcheck_vela.stream.hazards import safe_block_dependency
from accelcheck_vela.stream.maps import FeatureMap, Shape, Tiles
from accelcheck_vela.stream.operations import Kernel, Npu, Window

pytestmark = pytest.mark.ethosu
CASES = 300


@pytest.fixture
def vela(accel):
    """The legacy core's functions, which are the only ones that Python can call."""
    accel.backend.version()
    if "u85" in accel.target.settings["accelerator"]:
        pytest.skip("Vela has these functions only for U55 and U65")
    api, util, features = (
        importlib.import_module(f"ethosu.vela.{name}")
        for name in ("api", "register_command_stream_util", "architecture_features")
    )
    _, product, macs = (name := accel.target.settings["accelerator"]).split("-")
    arch = features.create_default_arch(features.Accelerator(name))
    return SimpleNamespace(api=api, util=util, arch=arch, npu=Npu(product, int(macs)))


def their_map(api, ours):
    theirs = api.NpuFeatureMap()
    theirs.data_type = {1: api.NpuDataType.INT8, 2: api.NpuDataType.INT16, 4: api.NpuDataType.INT32}[ours.element_bytes]
    theirs.region, theirs.shape, theirs.layout = ours.region, api.NpuShape3D(*ours.shape), api.NpuLayout[ours.layout]
    theirs.tiles = api.NpuTileBox(*ours.tiles[:3], list(ours.tiles.addresses))
    theirs.strides = ours.explicit_strides and api.NpuShape3D(*ours.explicit_strides)
    return theirs


def their_kernel(api, ours):
    theirs = api.NpuConv2DOperation() if ours.kind == "conv" else api.NpuConvDepthWiseOperation()
    theirs.ifm, theirs.ofm, rows, columns = their_map(api, ours.ifm), their_map(api, ours.ofm), ours.rows, ours.columns
    theirs.kernel = api.NpuKernel(columns.size, rows.size, columns.stride, rows.stride)
    theirs.padding = api.NpuPadding(rows.pad_before, columns.pad_before, rows.pad_after, columns.pad_after)
    theirs.block_config = api.NpuShape3D(*ours.block)
    return theirs


def tiled_map(dice, layout, tiles):
    height, width, depth = shape = Shape(dice.randint(2, 60), dice.randint(2, 60), dice.randint(1, 70))
    heights = [dice.randint(1, height - 1) if tiles in ("rows", "four") else height for _ in range(2)]
    split = dice.randint(1, width - 1) if tiles in ("columns", "four") else width
    size = dice.choice([1, 2, 4])
    # Wider than the map, as a slice's strides are.
    whole = FeatureMap(
        1, Shape(height, width + 3, depth + 20), size, layout, Tiles(height, height, width + 3, (0,) * 4)
    )
    addresses = tuple(16 * dice.randrange(100_000) for _ in range(4))
    return FeatureMap(1, shape, size, layout, Tiles(*heights, split, addresses), dice.choice([None, whole.strides]))


@accelcheck.matrix(layout=["NHWC", "NHCWB16"], tiles=["one", "rows", "columns", "four"])
def test_strides_and_address_ranges(accel, vela, layout, tiles):
    dice = random.Random(accel.seed)
    for ours in (tiled_map(dice, layout, tiles) for _ in range(CASES)):
        theirs = their_map(vela.api, ours)
        assert tuple(vela.util.get_strides(theirs)) == ours.strides, ours
        ranges = [
            each and range(each.address, each.address + each.length) for each in vela.util.get_address_ranges(theirs)
        ]
        assert ranges == ours.address_ranges(), ours


def kernel_pair(dice, kind):
    """A convolution, and a kernel that reads its result. Blocks are whole microblocks, as the NPU needs."""

    def whole_map(shape, address):
        return FeatureMap(1, shape, 1, "NHCWB16", Tiles(shape.height, shape.height, shape.width, (address, 0, 0, 0)))

    def block():
        return Shape(2 * dice.randint(1, 6), 2 * dice.randint(1, 6), dice.choice([8, 16, 32]))

    size, stride = dice.choice([1, 3, 5]), dice.choice([1, 2])
    pad = dice.choice([0, size // 2])
    window, depth = Window(size, stride, pad, pad), dice.choice([8, 16, 24, 64])
    output = Shape(dice.randint(1, 16), dice.randint(1, 16), depth if kind == "depthwise" else dice.choice([8, 40]))
    between = whole_map(Shape(window.input_size(output.height), window.input_size(output.width), depth), 1 << 20)
    first = Kernel(kind="conv", ifm=whole_map(between.shape, 0), ofm=between, block=block())
    return first, Kernel(
        kind=kind, ifm=between, ofm=whole_map(output, 2 << 20), block=block(), rows=window, columns=window
    )


@accelcheck.matrix(kind=["conv", "depthwise"])
def test_block_dependency(accel, vela, kind):
    """Vela rounds what a job reads upwards, so it may ask for less than is safe, but never for more."""
    dice, equal = random.Random(accel.seed), 0
    for first, second in (kernel_pair(dice, kind) for _ in range(CASES)):
        ours = safe_block_dependency(vela.npu, first, second)
        theirs = vela.util.calc_blockdep(vela.arch, their_kernel(vela.api, first), their_kernel(vela.api, second))
        assert theirs <= ours, (first, second)
        equal += theirs == ours
    assert equal > CASES / 2
