"""Vivado's reports, .bit and .hwh files, and the verdicts made from them."""

import contextlib
import random
import struct

import pytest

from accelcheck import BadInput, ToolError
from accelcheck_xilinx.overlay import Channel, read_overlay
from accelcheck_xilinx.reports import read_timing, read_utilization
from accelcheck_xilinx.verdicts import resources_check, timing_check
from standins.lab import HERE

ULTRASCALE = """
|          Site Type         | Used | Fixed | Prohibited | Available | Util% |
| CLB LUTs*                  | 1200 |     0 |        960 |    162720 |  0.74 |
|   LUT as Logic             |  500 |     0 |          0 |    162720 |  0.31 |
| CLB Registers              |   60 |     0 |          0 |    325440 |  0.02 |
| Block RAM Tile    | 10.5 |     0 |          0 |       360 |  2.92 |
| DSPs      |    1 |     0 |          0 |      1368 | <0.01 |
"""
TIMING = (HERE / "vivado" / "timing.rpt").read_text().replace("$failing", "0").replace("$::slack", "1.025")
HWH = """<?xml version="1.0" encoding="UTF-8" standalone="no" ?>
<EDKSYSTEM><MODULES>
  <MODULE FULLNAME="/io/dma" MODTYPE="axi_dma"><PARAMETERS>
    <PARAMETER NAME="C_INCLUDE_SG" VALUE="0"/><PARAMETER NAME="C_SG_LENGTH_WIDTH" VALUE="14"/>
    <PARAMETER NAME="C_INCLUDE_MM2S" VALUE="1"/><PARAMETER NAME="C_M_AXIS_MM2S_TDATA_WIDTH" VALUE="32"/>
    <PARAMETER NAME="C_INCLUDE_S2MM" VALUE="1"/><PARAMETER NAME="C_S_AXIS_S2MM_TDATA_WIDTH" VALUE="64"/>
  </PARAMETERS></MODULE>
  <MODULE FULLNAME="/ps7" MODTYPE="processing_system7"><PORTS>
    <PORT CLKFREQUENCY="142857132" DIR="O" NAME="FCLK_CLK0" SIGIS="clk"/>
  </PORTS></MODULE>
</MODULES></EDKSYSTEM>"""
BIT = bytes.fromhex("00090ff00ff00ff00ff0000001") + b"a\0\2x\0b\0\x0c7z020clg400\0e" + struct.pack(">I", 4) + b"data"
PART = "xc7z020clg400-1"


def test_a_real_report(corpus):
    report = read_utilization((corpus / "vivado" / "utilization_2020.1.rpt").read_text())
    assert report.used == {"lut": 1526, "ff": 2428, "bram18": 0, "dsp": 66}
    assert report.available == {"lut": 53200, "ff": 106400, "bram18": 280, "dsp": 220}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_newer_columns_ultrascale_rows_and_half_tiles(newline):
    report = read_utilization(ULTRASCALE.replace("\n", newline))
    assert report.used == {"lut": 1200, "ff": 60, "bram18": 21, "dsp": 1}
    assert report.available == {"lut": 162720, "ff": 325440, "bram18": 720, "dsp": 1368}
    assert read_timing(TIMING.replace("\n", newline)).slack == {"setup": 1.025, "hold": 0.124, "pulse width": 4.02}


def test_a_report_cut_short_is_an_error():
    with pytest.raises(ToolError, match="no row for dsp"):
        read_utilization(ULTRASCALE[:-25])
    with pytest.raises(ToolError, match="no whole Design Timing Summary"):
        read_timing(TIMING[: TIMING.index("0.124")])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.124", "-0.010", "hold -0.010"),
        ("4.020", "-0.300", "pulse width -0.300"),
        ("1.025", "NA", "no timed path"),
        ("1.025", "inf", "no timed path"),
        ("are 0 register", "are 12 register", "12 pins have no clock"),
    ],
)
def test_timing_passes_only_when_all_is_timed_and_met(old, new, words):
    assert timing_check("Vivado", read_timing(TIMING), 10).status == "passed"
    check = timing_check("Vivado", read_timing(TIMING.replace(old, new)), 10)
    assert check.status == "failed"
    assert words in check.message


@pytest.mark.parametrize(
    ("used", "estimate", "status"),
    [(1001, 1001, "failed"), (1000, 900, "passed"), (151, 100, "failed"), (10, 500, "passed"), (9, 1, "passed")],
)
def test_resources_are_held_to_the_part_and_the_estimate(used, estimate, status):
    assert resources_check("Yosys", {"lut": used}, {"lut": 1000}, {"estimated_lut": estimate}, 0.5).status == status


def overlay_of(folder, bit=BIT, hwh=HWH):
    (folder / "net.bit").write_bytes(bit)
    if hwh:
        (folder / "NET.hwh").write_text(hwh)
    return read_overlay(folder / "net.bit", PART)


def test_an_overlay_gives_its_clock_and_channels(tmp_path):
    overlay = overlay_of(tmp_path)
    assert overlay.clock_mhz == pytest.approx(142.857132)
    assert (overlay.senders, overlay.receivers) == ((Channel("io/dma", 32, 16383),), (Channel("io/dma", 64, 16383),))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"bit": BIT[:-1]}, "not a whole .bit"),
        ({"bit": b""}, "not a whole .bit"),
        ({"bit": BIT.replace(b"7z020", b"7z010")}, "for the part 7z010clg400"),
        ({"hwh": None}, "unable to read .*net.hwh"),
        ({"hwh": HWH[:300]}, "not a hardware handoff"),
        ({"hwh": HWH.replace("FCLK_CLK0", "FCLK_CLK1")}, "no frequency"),
        ({"hwh": HWH.replace('SG" VALUE="0', 'SG" VALUE="1')}, "scatter-gather"),
    ],
)
def test_a_bad_overlay_is_refused(tmp_path, files, words):
    with pytest.raises(BadInput, match=words):
        overlay_of(tmp_path, **files)


def test_damaged_files_give_a_result_or_a_clear_error(tmp_path):
    rng, refused = random.Random(0), 0

    def damaged(text):
        at = rng.randrange(len(text))
        return text[:at] + text[rng.randrange(len(text)) :][: rng.randrange(6)] + text[at + rng.randrange(30) :]

    readers = [
        lambda: read_utilization(damaged(ULTRASCALE)),
        lambda: timing_check("Vivado", read_timing(damaged(TIMING)), 10),
        lambda: overlay_of(tmp_path, bit=damaged(BIT)),
        lambda: overlay_of(tmp_path, hwh=damaged(HWH)),
    ]
    for reader in readers * 300:
        refused += 1
        with contextlib.suppress(BadInput, ToolError):
            reader()
            refused -= 1
    assert 300 < refused < 1200
