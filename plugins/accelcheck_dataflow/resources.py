"""What each module of hw/lib costs, from its parameters."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from accelcheck.streams.memory import bram18, ram_resources, rom_resources


def estimate(module: str, parameters: Mapping[str, Any]) -> dict[str, int]:
    totals: Counter[str] = Counter({"lut": 0, "bram18": 0, "dsp": 0})
    for part in _PARTS.get(module, _small)(parameters):
        totals.update(part)
    return dict(totals)


def _mvu(p: Mapping[str, Any]) -> list[dict[str, int]]:
    products, words = p["PE"] * p["SIMD"], p["GROUPS"] * p["ROW_FOLDS"] * p["COLUMN_FOLDS"]
    width = products * p["WEIGHT_BITS"]
    in_dsp = p["IN_BITS"] + p["WEIGHT_BITS"] > 6
    return [
        {"bram18": bram18(words, width)} if p["BLOCK_RAM"] else {"lut": width * -(-words // 64)},
        ram_resources(p["COLUMN_FOLDS"], p["SIMD"] * p["IN_BITS"]) if p["ROW_FOLDS"] > 1 else {},
        {"dsp": products} if in_dsp else {"lut": 2 * products * (p["IN_BITS"] * p["WEIGHT_BITS"] + 1)},
        {"lut": 40 + 3 * p["PE"] * p["OUT_BITS"]},
    ]


def _threshold(p: Mapping[str, Any]) -> list[dict[str, int]]:
    stages = [rom_resources(p["FOLDS"] << stage, p["IN_BITS"] + 2) for stage in range(p["STAGES"])]
    return [*stages * p["PE"], {"lut": 15 + p["PE"] * p["STAGES"] * p["IN_BITS"]}]


def _window(p: Mapping[str, Any]) -> list[dict[str, int]]:
    return [ram_resources(1 << p["RING_BITS"], p["WIDTH"]), {"lut": 200 + 2 * p["WIDTH"]}]


def _pool(p: Mapping[str, Any]) -> list[dict[str, int]]:
    return [ram_resources(p["FOLDS"], p["PE"] * p["OUT_BITS"]), {"lut": 20 + 3 * p["PE"] * p["OUT_BITS"]}]


def _reorder(p: Mapping[str, Any]) -> list[dict[str, int]]:
    order = rom_resources(p["BEATS"], p["BEATS"].bit_length())
    return [ram_resources(2 * p["BEATS"], p["WIDTH"]), order, {"lut": 40 + p["WIDTH"]}]


def _small(p: Mapping[str, Any]) -> list[dict[str, int]]:
    return [{"lut": 10 + p.get("WIDTH", p.get("IN_WIDTH", 0) // 3) + 2 * p.get("PE", 0) * p.get("OUT_BITS", 0)}]


_PARTS = {"ac_mvu": _mvu, "ac_threshold": _threshold, "ac_window": _window, "ac_pool": _pool, "ac_reorder": _reorder}
