import pytest

from accelcheck import Bench, MissingTool
from accelcheck.support import tools
from accelcheck_finn import environment


@pytest.fixture(scope="session")
def finn():
    """Makes benches for the finn backend."""
    try:
        environment.version(), tools.find(tools.VERILATOR)
    except MissingTool as error:
        pytest.skip(str(error))
    return lambda target="pynq": Bench(target, "finn")
