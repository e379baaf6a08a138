"""A slip in a target file must not switch a check off."""

import pytest

from accelcheck import BadInput, Bench
from accelcheck.plugin import registry


@pytest.fixture
def target(tmp_path):
    def read(line, family="FPGA"):
        text = f'[targets.arty]\r\nfamily = "{family}"\r\nbackend = "Dataflow"\r\n{line}\r\n'
        (tmp_path / "lab.toml").write_text(text, encoding="utf-8-sig")
        return registry.find_target(str(tmp_path / "lab.toml"))

    return read


def test_a_capacity_in_capitals_is_held(target):
    build = Bench(target("clock_ns = 10\ncapacity = { LUT = 10 }")).compile("tfc-w2a2", target_fps=10_000)
    assert build.checks["resources"].status == "failed"


def test_a_resource_that_nothing_counts_is_refused(target):
    with pytest.raises(BadInput, match=r"lab.toml:4: .*unknown resource 'luts'. Did you mean 'lut'"):
        target("capacity = { luts = 10 }")
    assert target("capacity = { tiles = 4 }", family="mine").capacity == {"tiles": 4}


def test_a_misspelt_setting_is_refused_and_another_plugins_is_not(target):
    with pytest.raises(BadInput, match=r"'resource-margin'. Did you mean 'resource_margin'"):
        target("settings = { resource-margin = 0.1 }").setting("resource_margin", 0.5)
    assert target("settings = { board_port = 1, mine = 2 }").setting("resource_margin", 0.5) == 0.5
    assert target("settings = { resource_margin = 0.1 }").setting("resource_margin", 0.5) == 0.1


def test_a_misspelt_setting_of_hls4ml(target):
    pytest.importorskip("hls4ml.converters")
    pytest.importorskip("hls4ml.converters")
    with pytest.raises(BadInput, match="Did you mean 'precision'"):
        Bench(target('settings.hls4ml.precison = "fixed<8,4>"'), "hls4ml").compile("tfc")
