"""What each module of hw/lib costs, from its parameters.

The factors are fitted to Yosys's counts of single modules. benchmarks/resources.py holds them to whole designs.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from accelcheck.streams import ram_resources, rom_resources

Parameters = Mapping[str, Any]
Parts = list[Mapping[str, float]]
_NARROWEST_DSP_PRODUCT = 9


def estimate(module: str, parameters: Parameters) -> dict[str, int]:
    totals: dict[str, float] = defaultdict(float)
    for part in _PARTS.get(module, _wires)(parameters):
        for kind, count in part.items():
            totals[kind] += count
    return {kind: round(totals[kind]) for kind in ("lut", "ff", "bram18", "dsp")}


def _skid(width: int) -> Mapping[str, float]:
    return {"lut": width + 3, "ff": 2 * width + 2}


def _dot(p: Parameters) -> Mapping[str, float]:
    """One of the two ways in which ac_dot sums, and the registers of its chunks."""
    length, bits = p["SIMD"], p["IN_BITS"]
    if bits == p["WEIGHT_BITS"] <= 3 and p["IN_BIPOLAR"] == p["WEIGHT_BIPOLAR"] and length > 2:
        return {"lut": 2.2 * bits * bits * length, "ff": -(-length // (32 // bits)) * (2 * bits + 5)}
    # As signed operands.
    value, weight = (p[f"{side}_BITS"] + (not p[f"{side}_SIGNED"]) for side in ("IN", "WEIGHT"))
    registers = -(-length // (4 if bits + p["WEIGHT_BITS"] > 8 else 8)) * min(value + weight + 3, p["OUT_BITS"])
    if min(value + weight, p["OUT_BITS"]) >= _NARROWEST_DSP_PRODUCT:
        return {"dsp": length, "ff": registers}
    return {"lut": 3.1 * value * weight * (length - 0.5), "ff": registers}


def _mvu(p: Parameters) -> Parts:
    words, sums = p["GROUPS"] * p["ROW_FOLDS"] * p["COLUMN_FOLDS"], p["PE"] * p["OUT_BITS"]
    vector = p["SIMD"] * p["IN_BITS"] * (p["PE"] if p["DEPTHWISE"] else 1)
    # The replayed vector passes a multiplexer before its register.
    replay = [ram_resources(p["COLUMN_FOLDS"], vector, registered=False), {"lut": vector / 2}]
    return [
        rom_resources(words, p["PE"] * p["SIMD"] * p["WEIGHT_BITS"], in_blocks=bool(p["BLOCK_RAM"])),
        *(replay if p["ROW_FOLDS"] > 1 else []),
        *[_dot(p)] * p["PE"],
        {"lut": 22 + sums, "ff": 9 + 2 * words.bit_length() + vector + 2 * sums},
        _skid(sums),
    ]


def _threshold(p: Parameters) -> Parts:
    tables = [rom_resources(p["FOLDS"] << stage, p["IN_BITS"] + 2) for stage in range(p["STAGES"])]
    steps = p["PE"] * p["STAGES"]
    search = {"lut": 8 + 0.75 * steps * p["IN_BITS"], "ff": 5 + steps * (p["IN_BITS"] + p["STAGES"] / 2)}
    return [*tables * p["PE"], search, _skid(p["PE"] * p["OUT_BITS"])]


def _window(p: Parameters) -> Parts:
    return [ram_resources(1 << p["RING_BITS"], p["WIDTH"]), {"lut": 190 + p["WIDTH"], "ff": 78}, _skid(p["WIDTH"])]


def _pool(p: Parameters) -> Parts:
    width = p["PE"] * p["OUT_BITS"]
    return [ram_resources(p["FOLDS"], width, registered=False), {"lut": 12 + width, "ff": 10}, _skid(width)]


def _reorder(p: Parameters) -> Parts:
    order = rom_resources(p["BEATS"], p["BEATS"].bit_length())
    return [ram_resources(2 * p["BEATS"], p["WIDTH"]), order, {"lut": 35, "ff": 20}, _skid(p["WIDTH"])]


def _add(p: Parameters) -> Parts:
    width = p["PE"] * p["OUT_BITS"]
    return [{"lut": width}, _skid(width)]


def _concat(p: Parameters) -> Parts:
    return [{"lut": 10 + p["WIDTH"], "ff": 6}, _skid(p["WIDTH"])]


def _top1(p: Parameters) -> Parts:
    width = p["IN_BITS"] + p["OUT_BITS"]
    return [{"lut": 10 + 2 * p["PE"] * width, "ff": 4 + width}, _skid(p["OUT_BITS"])]


def _width_converter(p: Parameters) -> Parts:
    joins = p["OUT_WIDTH"] > p["IN_WIDTH"]
    return [{"lut": 5, "ff": 4 + p["OUT_WIDTH"]} if joins else {"lut": 5 + p["IN_WIDTH"] / 3, "ff": 4}]


def _wires(p: Parameters) -> Parts:
    return [{"lut": 5, "ff": 2}]


_PARTS = {
    "ac_mvu": _mvu,
    "ac_threshold": _threshold,
    "ac_window": _window,
    "ac_pool": _pool,
    "ac_reorder": _reorder,
    "ac_add": _add,
    "ac_concat": _concat,
    "ac_top1": _top1,
    "ac_width_converter": _width_converter,
}
