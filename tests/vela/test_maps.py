import itertools
import random

import numpy as np
import pytest

from accelcheck_vela.stream.hazards import safe_block_dependency
from accelcheck_vela.stream.maps import Box, FeatureMap, Shape, Tiles
from accelcheck_vela.stream.operations import Kernel, Npu, Window
from accelcheck_vela.stream.spans import Span

U55_128 = Npu("u55", 128)


def at(address, height, width, depth, layout="NHCWB16", size=1, tiles=None):
    return FeatureMap(
        1, Shape(height, width, depth), size, layout, tiles or Tiles(height, height, width, (address,) * 4)
    )


@pytest.mark.parametrize(
    ("size", "layout", "strides"),
    [(2, "NHCWB16", (640, 32, 320)), (2, "NHWC", (480, 48, 2)), (1, "NHWC", (240, 24, 1))],
)
def test_strides(size, layout, strides):
    assert at(0, 7, 10, 24, layout, size).strides == strides


@pytest.mark.parametrize(
    ("feature_map", "ranges"),
    [
        (at(8000, 50, 40, 3, "NHWC", 2), [(8000, 12000), None, None, None]),
        (
            at(0, 50, 10, 20, "NHWC", 2, Tiles(20, 30, 10, (256, 0, 16000, 0))),
            [(256, 8000), None, (16000, 12000), None],
        ),
        (
            FeatureMap(1, Shape(50, 10, 20), 1, "NHWC", Tiles(50, 50, 5, (16, 32000, 0, 0)), Shape(100, 20, 1)),
            [(16, 5000), (32000, 5000), None, None],
        ),
        (
            at(0, 50, 10, 20, "NHCWB16", 2, Tiles(30, 10, 3, (16, 32000, 8000, 16000))),
            [(16, 18952), (32000, 6280), (8000, 12552), (16000, 25480)],
        ),
    ],
)
def test_address_ranges(feature_map, ranges):
    assert [each and (each.start, len(each)) for each in feature_map.address_ranges()] == ranges


def test_block_dependency_0():
    small, block = at(0xA0, 1, 1, 1), Shape(1, 1, 4)
    first = Kernel(kind="elementwise", mode="CLZ", ifm=at(0x60, 1, 1, 1), ofm=small, block=block)
    second = Kernel(
        kind="elementwise", mode="SUB", ifm=at(0x39AC0, 1, 1, 1), ifm2=small, ofm=at(0xE0, 1, 1, 1), block=block
    )
    assert safe_block_dependency(U55_128, first, second) == 0


def test_block_dependency_2():
    first = Kernel(kind="conv", ifm=at(0x4C80, 4, 48, 8), ofm=at(0x6480, 4, 48, 16), block=Shape(4, 6, 16))
    rolling, window = at(0, 3, 48, 16, tiles=Tiles(2, 2, 48, (0x7680, 0, 0x6480, 0))), Window(3, 2)
    second = Kernel(
        kind="depthwise", ifm=rolling, ofm=at(0x6480, 1, 24, 16), block=Shape(1, 8, 16), rows=window, columns=window
    )
    assert safe_block_dependency(U55_128, first, second) == 2


def test_block_dependency_3():
    windows = {"rows": Window(3, 2), "columns": Window(3, 2, 0, 1)}
    first = Kernel(kind="conv", ifm=at(0, 13, 96, 1, "NHWC"), ofm=at(0x7C80, 6, 48, 8), block=Shape(6, 3, 8), **windows)
    windows = {"rows": Window(3), "columns": Window(3)}
    second = Kernel(
        kind="depthwise", ifm=at(0x7C80, 5, 48, 8), ofm=at(0x4C80, 4, 48, 8), block=Shape(4, 6, 8), **windows
    )
    assert safe_block_dependency(U55_128, first, second) == 3


def bytes_of(span):
    steps = [[index * stride for index in range(count)] for count, stride in (*span.axes, (span.length, 1))]
    return [span.start + sum(each) for each in itertools.product(*steps)]


def test_spans_against_listing_every_byte():
    dice, memory = random.Random(0), np.arange(1000)

    def span():
        axes = [(dice.randint(1, 4), dice.randint(-30, 40)) for _ in range(dice.randint(0, 3))]
        return Span(1, dice.randint(300, 340), dice.randint(1, 6), axes)

    for one, other in ((span(), span()) for _ in range(2000)):
        listed = bytes_of(one)
        assert one.meets(other) == bool({*listed} & {*bytes_of(other)})
        assert one.meets_itself() == (len({*listed}) < len(listed))
        assert (one.low, one.high) == (min(listed), max(listed) + 1)
        assert one.view(memory).ravel().tolist() == listed == [one.address(index) for index in range(one.size)]


@pytest.mark.parametrize("layout", ["NHWC", "NHCWB16"])
def test_boxes_against_addressing_every_element(layout):
    dice = random.Random(1)
    for _ in range(200):
        shape, size = Shape(dice.randint(1, 5), dice.randint(1, 5), dice.randint(1, 60)), dice.choice([1, 2])
        tiles = Tiles(*(dice.randint(1, 5) for _ in range(3)), (0, 10_000, 20_000, 30_000))
        feature_map = FeatureMap(1, shape, size, layout, tiles)
        box = Box(*(range(dice.randint(-1, each), dice.randint(0, each + 1)) for each in shape))
        down, across, deep = feature_map.strides
        expected = []
        for y, x, c in itertools.product(
            *([i for i in part if 0 <= i < end] for part, end in zip(box, shape, strict=True))
        ):
            right = x >= tiles.width_0
            lower = y >= tiles[right]
            channel = c * size if layout == "NHWC" else c // 16 * deep + c % 16 * size
            start = tiles.addresses[right + 2 * lower] + (y - lower * tiles[right]) * down
            start += (x - right * tiles.width_0) * across + channel
            expected += range(start, start + size)
        assert sorted(byte for span in feature_map.spans_of(box) for byte in bytes_of(span)) == sorted(expected)


def blocks_in_order(shape, block):
    """Each as the set of its elements."""
    grouped = {}
    for element in itertools.product(*map(range, shape)):
        grouped.setdefault(tuple(at // size for at, size in zip(element, block, strict=True)), set()).add(element)
    return [grouped[key] for key in sorted(grouped)]


def test_block_dependency_against_following_every_element():
    dice, seen = random.Random(2), set()
    for _ in range(150):
        size = dice.randint(1, 3)
        window = Window(size, dice.randint(1, size), dice.randrange(size))
        output = Shape(dice.randint(3, 6), dice.randint(3, 6), dice.choice([4, 12]))
        between = at(0, window.input_size(output.height), window.input_size(output.width), output.depth)
        blocks = [Shape(dice.randint(1, 8), dice.randint(1, 8), dice.choice([4, 8])) for _ in range(2)]
        first = Kernel(kind="conv", ifm=between, ofm=between, block=blocks[0])
        second = Kernel(
            kind="pool", ifm=between, ofm=at(1 << 16, *output), block=blocks[1], rows=window, columns=window
        )
        taps, step = range(-window.pad_before, size - window.pad_before), window.stride
        jobs = [
            {(y * step + down, x * step + across, c) for y, x, c in block for down in taps for across in taps}
            for block in blocks_in_order(output, second.block)[:3]
        ]
        newest_first = blocks_in_order(between.shape, first.block)[::-1]
        safe = min([3] + [i + j for i, job in enumerate(jobs) for j, block in enumerate(newest_first) if job & block])
        assert safe_block_dependency(U55_128, first, second) == safe
        seen.add(safe)
    assert seen == {0, 1, 2, 3}
