import pytest

from accelcheck import Bench, MissingTool, tools
from accelcheck_finn import environment


@pytest.fixture(scope="session")
def finn():
    """Makes benches for the finn backend."""
    try:
        environment.version(), tools.find("verilator")
    except MissingTool as error:
        pytest.skip(str(error))
    return lambda target="pynq": Bench(target, "finn")
