"""On the real Vela."""

import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from accelcheck import BadInput, Bench, CheckFailed, CompilerFailure, Unsupported, load
from accelcheck.operators import conv2d
from accelcheck.plugin import registry
from accelcheck_tflite.model import TfliteModel
from accelcheck_vela import flow
from accelcheck_vela.compiler import installed
from accelcheck_vela.tflite.network import Network
from accelcheck_vela.tflite.writer import Writer

pytestmark = pytest.mark.usefixtures("vela")
U55 = "ethos-u55-256"


def cycles(model, target=U55, **options):
    return Bench(target).compile(model, **options).metrics["estimated_cycles_per_frame"]


def split_in_two():
    net = Network()
    return net.finish(net.conv(net.cpu_only(net.conv(net.input(8, 8, 8), 8, 3)), 8, 1))


def test_the_corpus_cycles(corpus, kws):
    assert [cycles(kws), cycles(kws, "ethos-u55-128"), cycles(kws)] == [56_064, 85_250, 56_064]
    assert [cycles(kws, core="legacy"), cycles(kws, core="legacy")] == [51_109, 51_109]
    assert cycles(corpus / "tflite/pretrainedResnet_quant.tflite") == 142_291
    assert cycles(corpus / "tflite/ad01_int8.tflite") == 201_184


@pytest.mark.parametrize("target", [name for name in registry.all_targets() if name.startswith("ethos")])
def test_every_target(target):
    bench = Bench(target)
    checks = bench.compile("ds-cnn").checks
    assert bench.result().details["totals"]["accelerator"].lower() == target.replace("-", "_")
    assert (checks["offload"].status, checks["throughput"].status) == ("passed", "passed")
    assert checks["command-stream"].status == ("skipped" if "u85" in target else "passed")
    assert ("U85" in checks["command-stream"].message) == ("u85" in target)


def test_verify_then_check_a_devices_outputs(cli, kws, tmp_path):
    model = shutil.copy(kws, tmp_path / "mon modèle [1].TFLITE")
    common, out = ("verify", model, "--target", U55), tmp_path / "out"
    status, text = cli(*common, "--frames", 5, "--out", out)
    result = json.loads((out / "result.json").read_text())
    assert (status, result["verdict"], result["evidence"]) == (0, "passed", "estimated")
    assert "outputs were not checked" in text
    assert "leaving out the CPU's share" in text
    assert "Conv2D           13,075  23.3%" in text
    assert (result["metrics"]["sram_bytes"], result["metrics"]["flash_bytes"]) == (22_192, 31_024)
    status, listing = cli("stream", out / "mon modèle [1]_vela.tflite", "--source", model)
    assert (status, (out / "command_stream.txt").read_text().strip() in listing) == (0, True)
    assert "in SOFTMAX 'Identity' (operator 12)" in (out / "command_stream.txt").read_text()
    assert not (out / "outputs.npy").exists()
    (summary,), layers = (
        [*csv.DictReader(next(out.glob(pattern)).read_text().splitlines())]
        for pattern in ("*_summary_*.csv", "*_per-layer.csv")
    )
    assert float(summary["cycles_total"]) == result["metrics"]["estimated_cycles_per_frame"]
    assert float(summary["sram_memory_used"]) * 1024 == result["metrics"]["sram_bytes"]
    assert sum(int(layer["MAC Count"]) for layer in layers) == result["metrics"]["macs"]
    assert re.search(rf"network macs +{result['metrics']['macs']} ", (out / "vela.log").read_text())

    device = np.load(out / "expected.npy")
    for wrong, expected in ((0, "5 of 5 frames exact"), (1, "1 of 5 frames differ. First: frame 3")):
        device[3, 0] ^= wrong
        np.save(tmp_path / "device.npy", device)
        status, text = cli(*common, "--inputs", out / "inputs.npy", "--device-outputs", tmp_path / "device.npy")
        assert (status, expected in text) == (wrong, True)


@pytest.mark.parametrize(
    ("metric", "value"), [("estimated_cycles_per_frame", 56_064), ("sram_bytes", 22_192), ("flash_bytes", 31_024)]
)
def test_limits(cli, kws, metric, value):
    for limit, expected in ((value, 0), (value - 1, 1)):
        assert cli("verify", kws, "--target", U55, "--frames", 1, "--limit", f"{metric}={limit}")[0] == expected


@pytest.mark.parametrize(
    ("core", "reason"), [("regor", "unsupported DataType Float32"), ("legacy", "must have quantization")]
)
def test_the_float_model_fails_offload(cli, corpus, core, reason):
    model = corpus / "tflite/kws_ref_model_float32.tflite"
    status, text = cli("verify", model, "--target", U55, "--frames", 1, "--option", f"core={core}")
    lines = [line for line in text.splitlines() if "On the CPU: " in line]
    assert (status, len(lines)) == (1, 13)
    assert "offload: 0 of 13 operators run on the NPU" in text
    assert all(reason in line for line in lines)


@pytest.mark.parametrize(("core", "reason"), [("regor", "Unsupported opType"), ("legacy", "a CPU only op")])
def test_a_test_can_demand_every_operator(core, reason):
    model = TfliteModel("split", split_in_two)
    build = Bench(U55).compile(model, core=core)
    for name in ("offload", "throughput", "command-stream"):
        build.assert_check(name)
    build.assert_offloaded("CONV_2D")
    assert "the CPU's share (1 operator)" in build.checks["throughput"].message
    with pytest.raises(CheckFailed, match=f"SPACE_TO_BATCH_ND.*{reason}"):
        build.assert_offloaded()
    with pytest.raises(CheckFailed, match="2 of 3 operators run on the NPU, and all were asked for"):
        Bench(U55).compile(model, core=core, offload="all").assert_check("offload")


def test_the_reason_for_an_operator_with_a_fused_activation():
    net = Network()
    content = net.finish(net.conv(net.input(12, 12, 8), 8, 4, 5))
    assert (
        "Unsupported kernel stride"
        in Bench(U55).compile(TfliteModel("wide", lambda: content)).checks["offload"].message
    )


def test_a_compiler_failure_gives_velas_message_and_no_model(cli, tmp_path):
    writer = Writer()
    x, y = writer.input("x", (1, 8), np.int16, scale=0.1), writer.tensor("y", (1, 8), np.int16, scale=0.1)
    (model := tmp_path / "swish.tflite").write_bytes(writer.finish([writer.operator("HARD_SWISH", [x], y)]))
    status, text = cli("verify", model, "--target", U55, "--out", tmp_path / "out")
    assert (status, "IFM has to be 8bit" in text) == (1, True)
    with pytest.raises(CompilerFailure):
        Bench(U55, folder=tmp_path / "bench").compile(model)
    assert not list(tmp_path.rglob("*_vela.tflite"))


def test_the_next_compile_works_after_a_time_out():
    with pytest.raises(CompilerFailure, match="time limit"):
        cycles("inverted-residual", core="legacy", time_limit=0.001)
    assert cycles("ds-cnn") > 0


def test_a_users_own_ini_and_target(tmp_path):
    ini = (
        installed().ini
        + "\n[System_Config.Mine]\ninherit=System_Config.Ethos_U55_High_End_Embedded\ncore_clock=123e6\n"
    )
    (tmp_path / "my board.ini").write_text("\ufeff" + ini, newline="\r\n")
    settings = (
        'accelerator = "ethos-u55-128", system_config = "mine", memory_mode = "Sram_Only", vela_ini = "my board.ini"'
    )
    (tmp_path / "board.toml").write_text(
        f'[targets.board]\nfamily = "ethos-u"\nbackend = "vela"\nsettings = {{ {settings} }}'
    )
    totals = Bench(str(tmp_path / "board.toml")).compile("ds-cnn").artifact.details["totals"]
    assert (totals["system_config"], totals["memory_mode"], totals["clock_hz"]) == ("Mine", "Sram_Only", 123e6)


def test_options_reach_vela():
    def build(**options):
        return Bench(U55).compile("inverted-residual", **options)

    plain = build().metrics["sram_bytes"]
    assert build(optimise="size").metrics["sram_bytes"] < plain
    assert build(arena_cache_size=plain * 3 // 4).metrics["sram_bytes"] <= plain * 3 // 4
    build(vela_options="--ignore-ops MEAN").assert_not_offloaded("MEAN")
    assert "COP2" in build(vela_options=["--cop-format=COP2"]).checks["command-stream"].message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory_mode": "shared-sram"}, "Did you mean 'Shared_Sram'"),
        ({"memory_mode": "Dedicated_Sram"}, "Vela refused its options: .*arena_mem_area"),
        ({"core": "python"}, "unknown core"),
        ({"arena_cache_size": -1}, "arena_cache_size"),
        ({"vela_ini": "absent.ini"}, "unable to read absent.ini"),
        ({"vela_ini": __file__}, "unable to read .*section headers"),
        ({"vela_options": "--bogus"}, "unrecognized arguments: --bogus"),
        ({"vela_options": "--accel=ethos-u55-32"}, "cannot hold --accelerator-config"),
        ({"vela_options": "'"}, "No closing quotation"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(BadInput, match=message):
        cycles("ds-cnn", **options)


def test_what_vela_cannot_take(tmp_path):
    with pytest.raises(Unsupported, match="is not a TFLite model"):
        cycles("tfc")
    with pytest.raises(Unsupported, match="legacy core"):
        cycles("ds-cnn", "ethos-u85-256", core="legacy")
    with pytest.raises(Unsupported, match="already compiled by Vela"):
        load(Bench(U55, folder=tmp_path).compile("ds-cnn").artifact.files[0])


def test_a_builders_operator_runs_in_its_tflite_form():
    run = Bench(U55).compile(conv2d(dtype="int16", size=(5, 6), channels=3)).run(2)
    assert (run.inputs["input"].shape, run.expected["output"].dtype) == ((2, 5, 6, 3), np.int16)


@pytest.fixture
def tamper(monkeypatch):
    """Changes what Vela wrote, before accelcheck reads it."""

    def after_vela(change):
        real = flow.run_vela

        def run(*arguments):
            change(outputs := real(*arguments))
            return outputs

        monkeypatch.setattr(flow, "run_vela", run)

    return after_vela


def drop_the_waits_before_convolutions(path):
    path.write_bytes(path.read_bytes().replace(b"\x11\0\0\0\2\0\0\0", b"\x13\0\0\0\2\0\0\0"))


def test_the_stream_command(cli, kws, tmp_path):
    compiled = tmp_path / "kws_ref_model_vela.tflite"
    cli("verify", kws, "--target", U55, "--frames", 1, "--out", tmp_path)
    for options in ([], ["--source", kws]):
        status, text = cli("stream", compiled, *options)
        assert (status, "conv at 0x0148" in text, "in CONV_2D" in text) == (0, True, bool(options))
    drop_the_waits_before_convolutions(compiled)
    status, text = cli("stream", compiled)
    assert (status, "FAILED: command-stream: conv at 0x0148: missing wait" in text) == (1, True)
    assert cli("stream", kws)[0] == 2
    (tmp_path / "kws_ref_model_debug.xml").unlink()
    assert "--enable-debug-db" in cli("stream", compiled, "--source", kws)[1]


def test_a_dropped_wait_fails_verify(cli, tamper):
    tamper(lambda outputs: drop_the_waits_before_convolutions(outputs.model))
    status, text = cli("verify", "ds-cnn", "--target", U55, "--frames", 1)
    assert status == 1
    assert "in CONV_2D 'conv_2d_4' (operator 0): missing wait: it reads region 1 0x" in text


@pytest.mark.parametrize("broken", ["model", "summary", "layers"])
def test_output_that_is_cut_short_fails_compile(tamper, tmp_path, broken):
    tamper(lambda outputs: (path := getattr(outputs, broken)).write_bytes(path.read_bytes()[:100]))
    with pytest.raises(CompilerFailure, match="what Vela wrote cannot be used"):
        Bench(U55, folder=tmp_path).compile("ds-cnn")
    assert not list(tmp_path.rglob("*_vela.tflite"))


def dense_layer():
    net = Network()
    return net.finish(net.dense(net.input(512), 512))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("ds-cnn", "2,656,768 MACs at 256 a cycle take 10,378"),
        (TfliteModel("dense", dense_layer), "bytes of weights at 8 a cycle"),
    ],
)
def test_an_estimate_that_no_hardware_could_meet(monkeypatch, model, cause):
    read_totals, read_layers = flow.read_totals, flow.read_layers

    def faster(totals):
        return replace(totals, cycles=totals.cycles / 16, inferences_per_second=totals.inferences_per_second * 16)

    monkeypatch.setattr(flow, "read_totals", lambda path: faster(read_totals(path)))
    monkeypatch.setattr(flow, "read_layers", lambda path: [replace(x, cycles=x.cycles / 16) for x in read_layers(path)])
    check = Bench(U55).compile(model, memory_mode="Sram_Only").checks["throughput"]
    assert (check.status, cause in check.message, "add up" in check.message) == ("failed", True, False)


def test_a_report_for_another_npu(tamper):
    tamper(lambda outputs: outputs.summary.write_text(outputs.summary.read_text().replace("U55_256", "U55_128")))
    with pytest.raises(CheckFailed, match="the report is for Ethos_U55_128"):
        Bench(U55).compile("ds-cnn").assert_check("throughput")
