"""The pytest entry point. Without `--alluredir` it does nothing, and with it nothing until accelcheck is used."""

import tempfile
from pathlib import Path

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    told = getattr(config, "workerinput", {})
    if told.get("accelcheck_relays"):
        # A worker that replaces a crashed one would erase the results so far.
        config.option.clean_alluredir = False
        if told["accelcheck_remote"]:
            # allure-pytest makes its folder at once, and the controller's path may be forbidden on this host.
            scratch = tempfile.TemporaryDirectory(prefix="accelcheck-allure-")
            config.add_cleanup(scratch.cleanup)
            config.option.allure_report_dir = scratch.name


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    folder = config.getoption("allure_report_dir", None)
    if folder and not config.getoption("collectonly"):
        from accelcheck_allure.relay import Relay
        from accelcheck_allure.writer import Writer

        config.pluginmanager.register(Relay(config), "accelcheck-allure-relay")
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Writer(config, Path(folder).absolute()), "accelcheck-allure-writer")
