"""A developer's checkout, made from the installed release, with faults planted in it."""

import shutil

import pytest

from accelcheck import BadInput, CompilerFailure, ToolError
from accelcheck.support import tools
from accelcheck_finn import environment, specimens
from accelcheck_finn.library import copy_source

CONFIG = {"Defaults": {"depth": 2}}


@pytest.fixture
def checkout(finn, tmp_path, monkeypatch):
    (installed,) = (tools.root() / "finn").glob("lib/*/site-packages/finn")
    shutil.copytree(installed, tmp_path / "src/finn")
    for folder in ("finn-rtllib", "custom_hls"):
        (tmp_path / "src/finn" / folder).rename(tmp_path / folder)
    monkeypatch.setenv("ACCELCHECK_FINN_CHECKOUT", str(tmp_path))
    return tmp_path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_stage_that_breaks_the_model_is_named(finn, checkout):
    edit(checkout / "src/finn/transformation/streamline/round_thresholds.py", "np.ceil(", "np.floor(")
    bench = finn()
    with pytest.raises(
        CompilerFailure, match=r"stage minimize_bit_width broke the model: .*First wrong layer: MatMul_0"
    ):
        bench.compile(specimens.two_layers("w2a2"), config=CONFIG)
    assert bench.result().check("compile").status == "failed"


def test_a_fault_in_the_rtl_is_told_from_one_in_a_stage(finn, checkout):
    edit(checkout / "finn-rtllib/thresholding/hdl/thresholding_template_wrapper.v", ".BIAS(BIAS)", ".BIAS(BIAS + 1)")
    message = finn().compile(specimens.two_layers("w2a2"), config=CONFIG).run(4).checks["outputs"].message
    assert "First wrong layer: MatMul_0" in message
    assert "the fault is in its RTL" in message


def test_uncommitted_edits_change_the_version_that_keys_the_cache(checkout):
    versions = [environment.version()]
    (checkout / "src/finn/stale.pyc").touch()
    assert environment.version() == versions[0]
    for name in ("src/finn/util/basic.py", "finn-rtllib/mvu/mvu.sv"):
        edit(checkout / name, "Copyright", "copyright")
        versions.append(environment.version())
    assert len({*versions, environment.VERSION}) == 4


@pytest.mark.parametrize(("name", "word"), [("mvu/add_multi.sv", "init_leaf_loads"), ("fifo/hdl/fifo.sv", "abits_t")])
def test_an_edit_that_no_longer_applies_is_an_error(checkout, name, word):
    source, copy = checkout / "finn-rtllib" / name, checkout / "copy.sv"
    before = source.read_text()
    copy_source(source, copy)
    assert source.read_text() == before != copy.read_text()
    edit(source, word, "renamed")
    with pytest.raises(ToolError, match=f"{word}.* no longer applies"):
        copy_source(source, copy)


def test_a_folder_that_is_no_checkout_is_refused(finn, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELCHECK_FINN_CHECKOUT", str(tmp_path))
    with pytest.raises(BadInput, match="not a checkout of finn-plus"):
        environment.version()
