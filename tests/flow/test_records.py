"""Each build and run keeps its own checks and metrics."""

from pathlib import Path

import pytest

from accelcheck import BadInput, Bench, CheckFailed

DEEP = {"Defaults": {"depth": 64}}
EXAMPLE = Path(__file__).parents[2] / "examples/own-rtl/design.toml"


def test_a_builds_limits_are_judged_on_its_own_runs():
    bench = Bench("pynq")
    slow, fast, idle = (bench.compile("tfc-w2a2", target_fps=fps, config=DEEP) for fps in (2_000, 20_000, 2_000))
    slow.run(frames=4, stall=0)
    fast.run(frames=4, stall=0)
    with pytest.raises(CheckFailed, match="measured_cycles_per_frame is 25,088, above its limit of 10,000"):
        slow.assert_limits(measured_cycles_per_frame=10_000)
    slow.run(frames=4, stall=0)
    fast.assert_limits(measured_cycles_per_frame=10_000, estimated_cycles_per_frame=10_000)
    fast.assert_passed()
    with pytest.raises(BadInput, match="unknown metric 'measured_cycles_per_frame'"):
        idle.assert_limits(measured_cycles_per_frame=10**9)


def test_a_later_run_hides_no_higher_figure():
    build = Bench("pynq").compile("tfc-w2a2", target_fps=20_000, config=DEEP)
    long, short = (build.run(frames=count, stall=0).metrics["total_cycles"] for count in (6, 2))
    with pytest.raises(CheckFailed, match=f"total_cycles is {long:,}"):
        build.assert_limits(total_cycles=short)


def test_compile_works_after_rtl_on_one_bench():
    bench = Bench("pynq")
    own = bench.rtl(EXAMPLE)
    bench.compile("tfc-w2a2", target_fps=20_000, config=DEEP).run(frames=4, stall=0).assert_passed()
    assert (bench.result().backend, own.backend) == ("dataflow", None)


def test_the_result_explains_the_failure_that_was_not_expected(verify):
    from toys import plant

    plant(double_w2a2="wrong")
    build = Bench("desk").compile("double")
    build.run(inputs=[[1] * 4], expect=[[0, 2, 2, 2]]).assert_fails("outputs")
    build.run(frames=3)
    build.run(inputs=[[1] * 4])
    result = build.bench.result()
    assert [check.status for check in result.checks if check.name == "outputs"] == ["failed", "failed", "passed"]
    assert result.details["mismatches"] == [[1, 2]]
