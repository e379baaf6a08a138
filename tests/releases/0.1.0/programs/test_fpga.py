"""docs/dataflow.md, fifo-sizing.md, mutation.md and finn.md."""

import json

import pytest

import accelcheck


@pytest.mark.vivado
def test_a_config_builds_the_same_design(accel):
    build = accel.compile("tfc-w2a2", target_fps=10_000, fifo_sizing="minimal")
    assert "MatMul_1_in_fifo" in build.fifo_depths
    again = accel.compile("tfc-w2a2", config=build.config)
    assert (again.config, again.fifo_depths) == (build.config, build.fifo_depths)
    again.assert_check("resources")
    again.run(frames=10, layers=False, stall=0, engine="native").assert_passed()


def finn_build(folder, cycles):
    (folder / "report").mkdir()
    reports = {
        "estimate_network_performance": {"max_cycles": 100},
        "rtlsim_performance": {"N": 11, "cycles": 300 + 10 * cycles, "latency_cycles": 300},
    }
    for name, report in reports.items():
        (folder / "report" / f"{name}.json").write_text(json.dumps(report))
    return folder


def test_an_existing_finn_build(accel_rtl, tmp_path):
    import accelcheck_finn.existing.check

    accelcheck_finn.existing.check.check_build(accel_rtl, finn_build(tmp_path, cycles=101))
    accel_rtl.assert_passed(accel_rtl.checks)
    assert accel_rtl.result().metrics["measured_cycles_per_frame"] == 101


def test_an_existing_finn_build_that_is_slow(accel_rtl, tmp_path):
    from accelcheck_finn.existing.check import check_build

    check_build(accel_rtl, finn_build(tmp_path, cycles=200))
    with pytest.raises(accelcheck.CheckFailed, match="throughput"):
        accel_rtl.assert_passed(accel_rtl.checks)
