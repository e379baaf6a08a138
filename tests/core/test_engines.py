import numpy as np
import pytest

import accelcheck
from accelcheck import Artifact, Backend, Bench, Check, CheckFailed, MissingTool, cache
from accelcheck.sim.simulator import Simulator
from accelcheck.support import tools

OPTIONS = {"target_fps": 400_000, "config": {"Defaults": {"depth": 3}}}


@pytest.mark.parametrize("engine", ["cocotb", "cocotb-icarus"])
def test_the_engines_give_the_same_outputs_and_cycles(engine):
    if engine == "cocotb-icarus":
        try:
            tools.find(tools.ICARUS)
        except MissingTool as error:
            pytest.skip(str(error))
    build = Bench("pynq").compile("tfc-w1a1", **OPTIONS)
    native, other = (build.run(frames=3, stall=0.3, engine=each) for each in ("native", engine))
    other.assert_matches_golden()
    assert other.metrics == native.metrics
    assert all(np.array_equal(other.outputs[name], array) for name, array in native.outputs.items())


def test_only_new_hdl_needs_a_new_build():
    def simulator(build):
        return Simulator(build.graph, build.rtl, build.bench.new_folder("run")).program.command

    first, build = (Bench("pynq", seed=seed).compile("tfc-w1a1", **OPTIONS) for seed in (0, 1))
    weights = sorted(build.rtl.glob("*weights.mem"))[0]
    weights.write_text("\n".join(reversed(weights.read_text().split())))
    assert simulator(build) == simulator(first)
    fifo = build.rtl / "ac_fifo.sv"
    fifo.write_text(fifo.read_text().replace("level != 0", "level > 0"))
    assert simulator(build) != simulator(first)


def test_paths_with_spaces_and_accents(tmp_path, monkeypatch):
    place = tmp_path / "Zoë's $lab (2)"
    place.mkdir()
    # The runtime takes long to compile, and is reached through the odd path all the same.
    (cache.root() / "runtime").mkdir(parents=True, exist_ok=True)
    (place / "runtime").symlink_to(cache.root() / "runtime")
    monkeypatch.setenv("ACCELCHECK_CACHE", str(place))
    (place / "my model.onnx").write_bytes(accelcheck.load("tfc-w1a1").proto.SerializeToString())
    build = Bench("pynq", folder=place / "work é").compile(place / "my model.onnx", **OPTIONS)
    build.run(frames=2, stall=0).assert_matches_golden()


class Estimator(Backend):
    name, families = "estimator", ("fpga",)

    def __init__(self, *checks):
        self.checks = checks

    def compile(self, job):
        return Artifact(checks=self.checks, metrics={"estimated_cycles_per_frame": 0})


def test_required_simulation_fails_a_flow_that_gives_no_rtl():
    with pytest.raises(CheckFailed, match="simulation is required"):
        Bench("pynq", Estimator(), require=["simulation"]).compile("tfc")


def test_a_script_cannot_pass_on_outputs_that_were_not_checked():
    with pytest.raises(CheckFailed, match="outputs was not checked"):
        Bench("pynq", Estimator()).compile("tfc").run(frames=2).assert_matches_golden()


def test_a_model_that_fell_back_to_the_host_meets_no_limit():
    build = Bench("pynq", Estimator(Check("offload", "failed", "estimated", "0 of 9 nodes"))).compile("tfc")
    with pytest.raises(CheckFailed, match="0 of 9 nodes"):
        build.assert_limits(estimated_cycles_per_frame=1000)
