"""Reads Vela's two CSV reports, as either of its cores writes them."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from accelcheck import BadInput
from accelcheck.plugin import read_text

MEMORIES = ("sram", "dram", "on_chip_flash", "off_chip_flash")
MAX_REPORT_BYTES = 1 << 28
_FRACTION = re.compile(r"\d[\d.,\s]*?([.,])(\d{1,2}|\d{4,})")


@dataclass(frozen=True)
class LayerEstimate:
    """One operation of Vela's schedule. An operator of the model can become several."""

    operator: str
    """Of the source model."""
    npu_operator: str
    name: str
    on_npu: bool
    sram_bytes: int
    cycles: float
    npu_cycles: float
    sram_access_cycles: float
    dram_access_cycles: float
    on_chip_flash_access_cycles: float
    off_chip_flash_access_cycles: float
    macs: int
    utilisation: float
    """The share of the NPU's multipliers that work, in percent."""


@dataclass(frozen=True)
class Totals:
    """For one inference. No figure includes the operators that run on the CPU."""

    accelerator: str
    system_config: str
    memory_mode: str
    clock_hz: float
    cycles: float
    npu_cycles: float
    macs: int
    inferences_per_second: float | None
    """None when nothing runs on the NPU."""
    weights_memory: str
    """One of `MEMORIES`, as are the keys of the three tables below."""
    access_cycles: Mapping[str, float]
    used_bytes: Mapping[str, int]
    bytes_per_second: Mapping[str, float]


# The default core's name for a column, then the legacy core's.
_LAYER_COLUMNS = (
    ("Original Operator", "TFLite_operator"),
    ("Staging Usage", "SRAM Usage"),
    ("Util% (MAC)", "Util%"),
    *((each,) for each in ("NNG Operator", "Op Cycles", "NPU", "SRAM AC", "DRAM AC", "OnFlash AC", "OffFlash AC")),
    ("MAC Count",),
    ("Name",),
)
_TOTAL_COLUMNS = (
    *("accelerator_configuration", "system_config", "memory_mode", "core_clock", "weights_storage_area"),
    *("inferences_per_second", "nn_macs", "cycles_npu", "cycles_total"),
    *(each.format(memory) for each in ("cycles_{}_access", "{}_memory_used", "{}_bandwidth") for memory in MEMORIES),
)


@dataclass(frozen=True)
class _Row:
    place: str
    cells: Mapping[str, str]
    delimiter: str

    @cached_property
    def decimal_mark(self) -> str | None:
        """Vela writes a point, and a spreadsheet what its user does. Three digits after a mark could be either."""
        if self.delimiter == ",":
            return "."
        marks = {found[1] for cell in self.cells.values() if (found := _FRACTION.fullmatch(cell))}
        return marks.pop() if len(marks) == 1 else None

    def number(self, column: str) -> float:
        text, mark = re.sub(r"\s", "", self.cells[column]), self.decimal_mark
        grouping = "," if mark == "." else "."
        if mark is None and re.fullmatch(r"[\d.,]+", text) and not text.isdigit():
            raise BadInput(f"{self.place}: {column} is {text}, which may be thousands or a fraction")
        if re.fullmatch(rf"\d{{1,3}}([{grouping}]\d{{3}})+([{mark or '.'}]\d+)?", text):
            text = text.replace(grouping, "")
        text = text.replace(mark or ".", ".")
        try:
            if 0 <= (value := float(text)) < 1e30:
                return value
        except ValueError:
            pass
        raise BadInput(f"{self.place}: {column} must be a plain number, 0 or more, not {self.cells[column][:40]!r}")


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def _split(line: str, delimiter: str, place: str) -> list[str]:
    # Line by line: the default core quotes nothing, and a quote in a name must not swallow the rows below.
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise BadInput(f"{place}: {error}") from None


def _lines(path: Path) -> list[tuple[str, str]]:
    if path.is_file() and path.stat().st_size > MAX_REPORT_BYTES:
        raise BadInput(f"{path} is larger than the limit of {MAX_REPORT_BYTES >> 20} MiB")
    numbered = enumerate(read_text(path).split("\n"), 1)
    return [(f"{path}:{number}", line) for number, line in numbered if line.strip(' \t,;"')]


def _rows(path: Path, columns: Sequence[Sequence[str]], optional: Sequence[str] = ()) -> Iterator[_Row]:
    """Each row's cells, under the first name of each of `columns`."""
    lines = _lines(path)
    if not lines:
        return
    wanted = {_key(name): names[0] for names in (*columns, *([each] for each in optional)) for name in names}
    # A spreadsheet may have changed the delimiter, and its user may have put a title above the header.
    headers = [
        (at, delimiter, [_key(cell) for cell in _split(line, delimiter, place)])
        for at, (place, line) in enumerate(lines[:10])
        for delimiter in ",;\t"
    ]
    at, delimiter, header = max(headers, key=lambda each: len(wanted.keys() & each[2]))
    # The legacy core's two Network% columns are not read, so only a repeat of a wanted one is ambiguous.
    for key in wanted:
        if header.count(key) > 1:
            raise BadInput(f"{path}: the column {wanted[key]!r} appears twice")
    positions = {wanted[key]: header.index(key) for key in wanted if key in header}
    for names in columns:
        if names[0] not in positions:
            raise BadInput(f"{path}: the column {' or '.join(map(repr, names))} is missing")
    for place, line in lines[at + 1 :]:
        cells = _split(line, delimiter, place)
        if [_key(cell) for cell in cells] == header:
            continue
        if header[-1] == "name" and len(cells) > len(header):
            cells[len(header) - 1 :] = [delimiter.join(cells[len(header) - 1 :]).rstrip(delimiter)]
        if len(cells) <= max(positions.values()) or any(cells[len(header) :]):
            raise BadInput(f"{place}: the row has {len(cells)} cells, and the header {len(header)}")
        yield _Row(place, {name: cells[index].strip() for name, index in positions.items()}, delimiter)


def read_layers(path: str | Path) -> tuple[LayerEstimate, ...]:
    """The rows of a `*_per-layer.csv`."""
    return tuple(
        LayerEstimate(
            operator=row.cells["Original Operator"],
            npu_operator=row.cells["NNG Operator"],
            name=row.cells["Name"],
            on_npu=row.cells.get("Target", "NPU").upper() != "CPU",
            sram_bytes=round(row.number("Staging Usage")),
            cycles=row.number("Op Cycles"),
            npu_cycles=row.number("NPU"),
            sram_access_cycles=row.number("SRAM AC"),
            dram_access_cycles=row.number("DRAM AC"),
            on_chip_flash_access_cycles=row.number("OnFlash AC"),
            off_chip_flash_access_cycles=row.number("OffFlash AC"),
            macs=round(row.number("MAC Count")),
            # Vela calls 0 MACs in 0 cycles 100%.
            utilisation=row.number("Util% (MAC)") if row.number("Op Cycles") else 0.0,
        )
        for row in _rows(Path(path), _LAYER_COLUMNS, optional=["Target"])
        if row.cells["Original Operator"].lower() != "total"
    )


def read_totals(path: str | Path) -> Totals:
    """The one row of a `*_summary_*.csv`."""
    rows = list(_rows(Path(path), [[each] for each in _TOTAL_COLUMNS]))
    if len(rows) != 1:
        raise BadInput(f"{path}: a summary has one row of figures, and this has {len(rows)}")
    (row,) = rows
    weights_memory = _key(row.cells["weights_storage_area"])
    if weights_memory not in MEMORIES:
        raise BadInput(f"{row.place}: weights_storage_area names no memory: {row.cells['weights_storage_area']!r}")
    return Totals(
        accelerator=row.cells["accelerator_configuration"],
        system_config=row.cells["system_config"],
        memory_mode=row.cells["memory_mode"],
        clock_hz=row.number("core_clock"),
        cycles=row.number("cycles_total"),
        npu_cycles=row.number("cycles_npu"),
        macs=round(row.number("nn_macs")),
        inferences_per_second=row.number("inferences_per_second") if row.number("cycles_total") else None,
        weights_memory=weights_memory,
        access_cycles={each: row.number(f"cycles_{each}_access") for each in MEMORIES},
        used_bytes={each: round(row.number(f"{each}_memory_used") * 2**10) for each in MEMORIES},
        bytes_per_second={each: row.number(f"{each}_bandwidth") * 2**30 for each in MEMORIES},
    )
