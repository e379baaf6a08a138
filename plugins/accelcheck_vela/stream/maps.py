"""Feature maps: where each element of a tensor lies in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from accelcheck_vela.stream.spans import Span

BRICK = 16
"""NHCWB16 stores each row as planes of this many channels."""

Layout = Literal["NHWC", "NHCWB16"]


class Shape(NamedTuple):
    height: int
    width: int
    depth: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.depth}"


class Tiles(NamedTuple):
    """Columns from `width_0` on are in tiles 1 and 3. The left side splits at `height_0`, the right at `height_1`."""

    height_0: int
    height_1: int
    width_0: int
    addresses: tuple[int, ...]


class Box(NamedTuple):
    rows: range
    columns: range
    channels: range


def _common(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


@dataclass(frozen=True)
class FeatureMap:
    region: int
    shape: Shape
    element_bytes: int
    layout: Layout
    tiles: Tiles
    explicit_strides: Shape | None = None

    @cached_property
    def strides(self) -> Shape:
        """Bytes from one row to the next, one column to the next, and one channel (in NHCWB16, brick) to the next."""
        if self.explicit_strides:
            return self.explicit_strides
        _, width, depth = self.shape
        if self.layout == "NHWC":
            return Shape(width * depth * self.element_bytes, depth * self.element_bytes, self.element_bytes)
        plane = width * BRICK * self.element_bytes
        return Shape(plane * -(-depth // BRICK), BRICK * self.element_bytes, plane)

    @cached_property
    def spans(self) -> list[Span]:
        """Every byte of the map."""
        return [span for spans in self._spans_by_tile.values() for span in spans]

    @cached_property
    def _spans_by_tile(self) -> dict[int, list[Span]]:
        whole = Box(*map(range, self.shape))
        return {tile[0]: list(self._in_tile(*tile, whole)) for tile in self._tiles}

    def spans_of(self, box: Box) -> list[Span]:
        """The bytes of the elements in `box`, which may reach past the map's edges."""
        return [span for tile in self._tiles for span in self._in_tile(*tile, box)]

    def address_ranges(self) -> list[range | None]:
        """From the first byte to the last of each of the four tiles. None for a tile that holds nothing."""
        ranges: list[range | None] = [None] * 4
        for tile, spans in self._spans_by_tile.items():
            ranges[tile] = range(min(each.low for each in spans), max(each.high for each in spans))
        return ranges

    @property
    def tiles_in_use(self) -> list[int]:
        return list(self._spans_by_tile)

    @cached_property
    def _tiles(self) -> list[tuple[int, range, range]]:
        height, width, _ = self.shape
        left_split, right_split, split, _ = self.tiles
        left, right = range(min(split, width)), range(split, width)
        areas = [
            (range(min(left_split, height)), left),
            (range(min(right_split, height)), right),
            (range(left_split, height), left),
            (range(right_split, height), right),
        ]
        return [(number, rows, columns) for number, (rows, columns) in enumerate(areas) if rows and columns]

    def _in_tile(self, number: int, tile_rows: range, tile_columns: range, box: Box) -> Iterator[Span]:
        rows, columns = _common(box.rows, tile_rows), _common(box.columns, tile_columns)
        channels, size = _common(box.channels, range(self.shape.depth)), self.element_bytes
        if not (rows and columns and channels):
            return
        # The NPU ignores the stride that the layout fixes: the channels' in NHWC, the columns' in NHCWB16.
        row, column, brick = self.strides
        column = column if self.layout == "NHWC" else BRICK * size
        start = self.tiles.addresses[number]
        start += (rows.start - tile_rows.start) * row + (columns.start - tile_columns.start) * column
        down, across = (len(rows), row), (len(columns), column)
        if self.layout == "NHWC":
            yield Span(self.region, start + channels.start * size, len(channels) * size, (down, across))
            return
        channel = channels.start
        while left := channels.stop - channel:
            plane, lane = divmod(channel, BRICK)
            lanes = min(BRICK - lane, left)
            planes = left // BRICK if lanes == BRICK else 1
            yield Span(self.region, start + plane * brick + lane * size, lanes * size, (down, (planes, brick), across))
            channel += planes * lanes

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        used = " ".join(f"{each.start:#x}..{each.stop:#x}" for each in self.address_ranges() if each is not None)
        strides = ", ".join(map(str, self.strides))
        return (
            f"{self.shape} {8 * self.element_bytes}-bit {self.layout}, region {self.region} {used}, strides {strides}"
        )
