"""Vivado makes a real stitched design. The one here is FINN's real layers, under a top with Vivado's port names."""

import json
import re
import shutil

import onnx
import pytest

from accelcheck_finn import specimens

ESTIMATE = {"critical_path_cycles": 300, "max_cycles": 100, "max_cycles_node_name": "MVAU_hls_0"}
ELSEWHERE = "/tmp/finn_dev_builder"
WRAPPER = """
module finn_design_wrapper (ap_clk, ap_rst_n, m_axis_0_tdata, m_axis_0_tready, m_axis_0_tvalid,
    s_axis_0_tdata, s_axis_0_tready, s_axis_0_tvalid, s_axilite_0_awvalid);
  input ap_clk;
  input ap_rst_n;
  input s_axilite_0_awvalid;
  output [15:0]m_axis_0_tdata;
  input m_axis_0_tready;
  output m_axis_0_tvalid;
  input [7:0]s_axis_0_tdata;
  output s_axis_0_tready;
  input s_axis_0_tvalid;
  finn_design finn_design_i (.clk(ap_clk), .rst_n(ap_rst_n),
    .input_tdata(s_axis_0_tdata), .input_tvalid(s_axis_0_tvalid), .input_tready(s_axis_0_tready),
    .output_tdata(m_axis_0_tdata), .output_tvalid(m_axis_0_tvalid), .output_tready(m_axis_0_tready));
endmodule
"""


def with_reports(folder, **reports):
    (folder / "report").mkdir(parents=True, exist_ok=True)
    for name, data in ({"estimate_network_performance": ESTIMATE} | reports).items():
        (folder / "report" / f"{name}.json").write_text(json.dumps(data))
    return folder


def upstream(frames, interval, **more):
    steady = (frames - 1) * interval
    claimed = {"stable_throughput[images/s]": frames * 1e8 / (steady or 300), "fclk[mhz]": 100.0}
    return {"N": frames, "cycles": 300 + steady, "latency_cycles": 300} | claimed | more


def plus(samples, interval):
    return [{"name": "MVAU_hls_3", "cycles": 900, "samples": samples, "intervals": [interval], "latency_cycles": [300]}]


@pytest.mark.parametrize(
    ("report", "status", "said"),
    [
        (upstream(100, 105), 0, "105.0 cycles a frame against an estimate of 100"),
        (upstream(100, 125), 1, "0.800 of the estimated rate.*MVAU_hls_0"),
        # FINN's own stable_throughput puts this one at 1.25 of the estimate.
        (upstream(2, 160), 1, "160.0 cycles a frame"),
        (upstream(1, 100), 1, "a rate needs two frames.*NOT VERIFIED"),
        (upstream(9, 500, steady_state_frames=8, steady_state_cycles=816), 0, "102.0 cycles a frame"),
        (upstream(9, 100, TIMEOUT=1), 1, "liveness: .*did not finish"),
        (plus(5, 101), 0, "101.0 cycles a frame"),
        (plus(5, 140), 1, "0.714 of the estimated rate"),
        (plus(1, 100), 1, "a rate needs two frames"),
        ([], 1, "liveness: .*did not finish"),
        ({"N": 2}, 2, "rtlsim_performance.json: not FINN's report: cycles"),
        (None, 1, "no report/rtlsim_performance.json.*NOT VERIFIED"),
    ],
)
def test_reports_are_held_to_the_estimate(cli, tmp_path, report, status, said):
    with_reports(tmp_path, **({} if report is None else {"rtlsim_performance": report}))
    ended, output = cli("finn-build", tmp_path)
    assert ended == status, output
    assert re.search(said, output, re.DOTALL), output


def test_reports_alone_claim_no_outputs(cli, tmp_path):
    sizes = {"fifo_sizes": {"StreamingFIFO_rtl_0": 64, "StreamingFIFO_rtl_1": 16}}
    build = with_reports(tmp_path / "build", rtlsim_performance=plus(5, 100), fifo_sizing=sizes)
    assert cli("finn-build", build, "--out", tmp_path / "out")[0] == 0
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert (result["evidence"], result["metrics"]["fifo_bits"]) == ("estimated", 80)
    status, output = cli("finn-build", build, "--require", "simulation")
    assert status == 1
    assert "not simulated: the build has no stitched_ip" in output


def test_other_folders_are_refused(cli, tmp_path):
    assert cli("finn-build", tmp_path)[0] == 2
    assert cli("finn-build", with_reports(tmp_path), "--out", tmp_path)[0] == 2


@pytest.fixture
def stitched(finn, tmp_path):
    """Laid out as FINN does it, with the absolute paths of a machine that is not this one."""
    build = finn().compile(specimens.convnet("w2a2"), target_fps=20_000, config={"Defaults": {"depth": 256}})
    folder = with_reports(tmp_path / "my build", estimate_network_performance={"max_cycles": build.graph.cycles})
    sources, models = folder / "stitched_ip/ip/src", folder / "intermediate_models"
    sources.mkdir(parents=True)
    models.mkdir()
    (sources / "finn_design_wrapper.v").write_text(WRAPPER)
    for name in (build.rtl / "files.f").read_text().split():
        text = (build.rtl / name).read_text().replace('"./Thr', f'"{ELSEWHERE}/thresholds/Thr')
        text, name = (each.replace("accel_top", "finn_design").replace("ac_fifo", "a_fifo") for each in (text, name))
        (sources / name).write_text(re.sub(r'"(\w+)_weights.dat"', rf'"{ELSEWHERE}/code_gen_\1/memblock.dat"', text))
    for path in build.rtl.glob("*.dat"):
        layer, weights, _ = path.name.partition("_weights")
        target = folder / (f"code_gen_{layer}/memblock.dat" if weights else f"thresholds/{path.name}")
        target.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, target)
    listed = [f"{ELSEWHERE}/vivado_stitch_proj_x/ip/src/{path.name}" for path in sorted(sources.iterdir())]
    (folder / "stitched_ip/all_verilog_srcs.txt").write_text("\n".join([*listed, f"{ELSEWHERE}/finn_design_0.xci"]))
    (stages,) = build.artifact.files
    shutil.copyfile(stages / "streamline.onnx", models / "step_streamline.onnx")
    onnx.save(hardware_only(onnx.load(stages / "hw_codegen.onnx")), models / "step_create_stitched_ip.onnx")
    return folder


def hardware_only(model):
    graph = model.graph
    for node in [node for node in graph.node if not node.domain.startswith("finn.custom_op.fpgadataflow")]:
        graph.node.remove(node)
    shapes = {each.name: each for each in (*graph.value_info, *graph.input, *graph.output)}
    graph.input[0].CopyFrom(shapes[graph.node[0].input[0]])
    graph.output[0].CopyFrom(shapes[graph.node[-1].output[0]])
    return model


def test_stitched_verilog_is_simulated(cli, stitched):
    status, output = cli("finn-build", stitched, "--frames", 10, "--require", "simulation")
    assert status == 0, output
    assert "10 of 10 frames exact [simulated]" in output
    weights = stitched / "code_gen_MVAU_rtl_2/memblock.dat"
    weights.write_text("\n".join(reversed(weights.read_text().split())))
    status, output = cli("finn-build", stitched, "--frames", 10)
    assert status == 1
    assert "frames differ" in output


def test_another_layers_weights_do_not_stand_in_for_missing_ones(cli, stitched):
    for layer in ("MVAU_rtl_0", "MVAU_rtl_1"):
        shutil.rmtree(stitched / f"code_gen_{layer}")
    status, output = cli("finn-build", stitched, "--require", "simulation")
    assert status == 1
    assert "copy its folder code_gen_MVAU_rtl_0" in output


def test_vendor_ip_is_named(cli, stitched):
    with (stitched / "stitched_ip/all_verilog_srcs.txt").open("a") as listed:
        listed.write(f"\n{ELSEWHERE}/axis_data_fifo_v2_0_vl_rfs.v")
    assert "AMD's own IP" in cli("finn-build", stitched)[1]
