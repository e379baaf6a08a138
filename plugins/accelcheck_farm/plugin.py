"""The pytest entry point. It does nothing outside xdist, and nothing to a run that does not use accelcheck."""

import pytest

from accelcheck.pytest_front import uses_accelcheck


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        from accelcheck_farm.worker import Worker

        config.pluginmanager.register(Worker(config), "accelcheck-farm-worker")
    elif config.getoption("tx", None) and config.getoption("dist") != "no" and not config.getoption("collectonly"):
        from accelcheck_farm.controller import Controller

        config.pluginmanager.register(Controller(config), "accelcheck-farm-controller")


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    ignored = config.getoption("tx", None) and not hasattr(config, "workerinput")
    if ignored and not config.getoption("collectonly") and uses_accelcheck(config):
        raise pytest.UsageError("--tx needs -d; without it every case would run on this host")
