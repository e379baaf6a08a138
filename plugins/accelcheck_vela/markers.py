"""The pytest entry point, which every pytest run on the machine loads."""

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "ethosu: the Arm Ethos-U flow")
