import shutil
from pathlib import Path

import pytest

from accelcheck import Bench, MissingTool
from accelcheck.support import tools

STREAMS = {
    "stage": {"s": 'dtype = "UINT8"\nelements = 7', "m": 'dtype = "UINT8"'},
    "residual": {"s": 'dtype = "UINT8"\nelements = 16', "m": 'dtype = "UINT8"'},
    "bursty": {"s": 'dtype = "UINT8"\nelements = 16', "m": 'dtype = "UINT8"'},
    "window": {"pixel": 'dtype = "UINT8"', "sum": 'dtype = "UINT16"'},
}


@pytest.fixture
def designs(tmp_path):
    """A copy of the designs, under a path that trips careless quoting."""
    return shutil.copytree(Path(__file__).with_name("designs"), tmp_path / "Zoë's $lab [2]")


@pytest.fixture
def planted(designs):
    """Builds a design with the named fault. `keys` are further lines of its design.toml."""

    def build(top, fault="none", keys="", engine="native", waves=False, **parameters):
        (designs / "fault.mem").write_text(fault.encode().hex())
        tables = "".join(f"[streams.{name}]\n{table}\n" for name, table in STREAMS[top].items())
        (designs / "design.toml").write_text(f'top = "{top}"\nsources = ["{top}.sv", "parts.sv"]\n{keys}\n{tables}')
        return Bench(engine=engine, waves=waves).rtl(designs / "design.toml", **parameters)

    return build


@pytest.fixture
def icarus():
    try:
        tools.find(tools.ICARUS)
    except MissingTool as error:
        pytest.skip(str(error))
    return "cocotb-icarus"
