"""The pytest entry point, which every pytest run on the machine loads."""

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "vivado: the AMD FPGA flow; compiles and simulates without Vivado")
    config.addinivalue_line("markers", "board: needs a board")
