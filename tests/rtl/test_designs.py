"""Ordinary designs, written in many styles, pass; and a wrong reference for each does not."""

import json
import shutil

import numpy as np
import pytest

from accelcheck import BadInput, Bench, CheckFailed


def soc(frames):
    return (frames + 0x15 + np.tile([1, 2, 3, 4], 2)) % 256


def pipeline(designs, lanes=1, dtype="UINT8", latency='"LATENCY"', **parameters):
    tables = "".join(
        f'[streams.{name}]\ndtype = "{dtype}"\nlanes = {lanes}\nelements = {10 * lanes}\n' for name in "aby"
    )
    (designs / "design.toml").write_text(f'sources = "pipeline.v"\nlatency = {latency}\n{tables}')
    return Bench().rtl(designs, **parameters)


def test_packages_interfaces_lists_and_memories(designs):
    build = Bench().rtl(designs / "soc" / "design.toml", stages=2)
    build.run(expect=soc).assert_passed()
    unit = build.graph.units[0]
    assert (unit.parameters, unit.clocks, unit.resets) == ({"STAGES": 2}, ("ACLK",), {"RESET": False})
    assert unit.ties == {"cfg_enable": 1, "cfg_address": 0, "S_AXIS_TUSER": 0}
    assert [(probe.name, probe.source) for probe in build.graph.probes] == [
        ("link[1]", "stages[0].buffer"),
        ("link[2]", "stages[1].buffer"),
    ]


def test_the_copy_of_a_design_needs_no_original_and_no_new_build(designs):
    build = Bench().rtl(designs / "soc", STAGES=2)
    assert (build.rtl / "files.f").read_text().splitlines()[-1] == "accel_top.sv"
    shutil.rmtree(designs)
    build.run(expect=soc, stall=0).assert_passed()


def test_a_changed_header_or_memory_is_seen(designs):
    (designs / "soc/data/bank0.hex").write_text("11\n")
    Bench().rtl(designs / "soc", STAGES=2).run(expect=lambda x: (soc(x) + 1) % 256, stall=0).assert_passed()
    (designs / "soc/inc/config.svh").write_text("`define LANES 4\n`undef BIAS\n`define BIAS 8'h06\n")
    Bench().rtl(designs / "soc", STAGES=2).run(expect=lambda x: (soc(x) + 2) % 256, stall=0).assert_passed()


def test_a_memory_file_whose_name_is_computed_must_be_listed(designs):
    toml = designs / "soc" / "design.toml"
    toml.write_text(toml.read_text().replace("data/*.hex", "data/lanes.hex"))
    with pytest.raises(BadInput, match=r"reads the file 'bank0\.hex', which is not among its `memories`"):
        Bench().rtl(toml, STAGES=2).run(expect=soc)


def test_a_memory_file_that_is_too_long_is_refused(designs):
    (designs / "soc/data/lanes.hex").write_text("1 2 3 4 5\n")
    with pytest.raises(BadInput, match=r"lanes\.hex' does not fit its memory: address beyond bounds"):
        Bench().rtl(designs / "soc", STAGES=2).run(expect=soc)


def test_rtl_that_only_icarus_refuses_is_bad_input(designs, icarus):
    with pytest.raises(BadInput, match=r"Icarus cannot compile the RTL:\n.*\.sv:\d+"):
        Bench(engine=icarus).rtl(designs / "soc").run(expect=soc)


@pytest.mark.parametrize(("frames", "interval"), [(1, None), (2, 10), (10, 10)])
def test_a_pipeline_s_latency_is_not_its_interval(designs, frames, interval):
    run = pipeline(designs).run(frames, expect=lambda a, b: (a + b) % 256)
    run.assert_passed()
    assert (run.metrics["latency_cycles"], run.metrics.get("measured_cycles_per_frame")) == (100, interval)


def test_a_wrong_latency_fails(designs, icarus):
    with pytest.raises(CheckFailed, match="frames differ"):
        pipeline(designs, latency=3, LATENCY=2).run(2, expect=lambda a, b: (a + b) % 256, engine=icarus).assert_passed()


@pytest.mark.parametrize(("lanes", "dtype", "bits"), [(1, "BINARY", 1), (131, "INT33", 33)])
def test_beats_of_any_width(designs, lanes, dtype, bits):
    build = pipeline(designs, lanes, dtype, WIDTH=lanes * bits, LATENCY=1)
    a = np.random.default_rng(0).integers(-(1 << 32) * (bits > 1), max(2, 1 << bits - 1), (3, 10 * lanes))
    build.run(inputs={"a": a, "b": 0 * a}, expect=a).assert_passed()
    wrong = a.copy()
    wrong[-1, -1] ^= 1
    assert "1 of 3 frames differ" in build.run(inputs={"a": a, "b": 0 * a}, expect=wrong).checks["outputs"].message


def test_two_streams_in_and_two_out(designs):
    tables = "".join(f'[streams.{name}]\ndtype = "UINT8"\nelements = 5\n' for name in ("left", "right", "sum", "copy"))
    (designs / "design.toml").write_text(f'top = "crossing"\nsources = ["crossing.v", "parts.sv"]\n{tables}')
    build = Bench().rtl(designs)
    build.run(expect=lambda left, right: {"sum": (left + right) % 256, "copy": left}).assert_passed()
    swapped = build.run(expect=lambda left, right: ((left + right) % 256, right))
    assert "'copy'" in swapped.checks["outputs"].message
    assert swapped.checks["outputs"].status == "failed"


def test_links_in_generate_blocks_without_names_on_icarus(designs, icarus):
    tables = "".join(f'[streams.{name}]\ndtype = "UINT8"\nelements = 5\n' for name in ("left", "right", "sum", "copy"))
    (designs / "design.toml").write_text(f'top = "crossing"\nsources = ["crossing.v", "parts.sv"]\n{tables}')
    run = Bench(engine=icarus).rtl(designs).run(2, expect=lambda left, right: ((left + right) % 256, left), stall=0.5)
    run.assert_passed()
    assert run.checks["protocol"].message.startswith("8 streams")


def test_verilog_that_alkaid_generates(tmp_path):
    pytest.importorskip("alkaid")
    from alkaid.codegen import RTLModel
    from alkaid.trace import FVArrayInput, trace
    from alkaid.trace.ops import quantize, relu

    rng = np.random.default_rng(0)
    first, second = rng.integers(-8, 8, (6, 5)), rng.integers(-8, 8, (5, 3))
    given = FVArrayInput((6,))
    logic = trace(given, quantize(relu(quantize(given, 1, 3, 0) @ first) @ second, 1, 9, 0))
    RTLModel(logic, tmp_path, "net", latency_cutoff=2).write()
    # alkaid counts the stages of logic, and puts one more register before the first.
    latency = json.loads((tmp_path / "metadata.json").read_text())["latency"] + 1
    (tmp_path / "design.toml").write_text(
        f'top = "net_wrapper"\nsources = ["src/**/*.v"]\nlatency = {latency}\n'
        '[streams.model_inp]\ndtype = "INT4"\nlanes = 6\nelements = 6\n'
        '[streams.model_out]\ndtype = "INT10"\nlanes = 3\n'
    )
    run = Bench().rtl(tmp_path).run(1000, expect=lambda x: (np.maximum(x @ first, 0) @ second + 512) % 1024 - 512)
    run.assert_passed()
    assert len(np.unique(run.outputs["model_out"])) > 100


def test_the_rtl_of_a_compiled_network_is_a_design_like_any_other(tmp_path):
    compiled = Bench("pynq").compile("tfc-w1a1", target_fps=400_000)
    streams = [(link.name, link.stream) for link in (*compiled.graph.inputs, *compiled.graph.outputs)]
    tables = "".join(f'[streams.{name}]\ndtype = "{each.dtype.name}"\nlanes = {each.lanes}\n' for name, each in streams)
    (compiled.rtl / "design.toml").write_text(f'sources = ["files.f"]\nmemories = ["*.mem"]\n{tables}')
    build = Bench().rtl(compiled.rtl, "tfc-w1a1")
    build.run(10).assert_passed()
    assert [link.stream.tensor for link in build.graph.links] == [each.tensor for _, each in streams]
    assert len(build.graph.probes) >= len(compiled.graph.inner)
