"""Lets a conftest implement accelcheck's hooks."""

import contextlib
from functools import partial

import pytest

from accelcheck.plugin import registry


def adopt(config: pytest.Config, plugin: object) -> None:
    """Register a pytest plugin that has `accelcheck_*` hooks, until this run ends."""
    manager = registry.plugins()
    if not manager.is_registered(plugin) and any(name.startswith("accelcheck_") for name in dir(plugin)):
        for name in dir(plugin):
            if hasattr(manager.hook, name) and name.startswith("accelcheck_"):
                # Like pytest's own hooks, these need no decorator in a conftest.
                with contextlib.suppress(AttributeError):
                    vars(getattr(plugin, name)).setdefault("accelcheck_impl", _PLAIN)
        manager.register(plugin, f"pytest-plugin-{id(plugin)}")
        config.add_cleanup(partial(_forget, plugin))


_PLAIN = dict.fromkeys(("wrapper", "hookwrapper", "optionalhook", "tryfirst", "trylast"), False) | {"specname": None}


def _forget(plugin: object) -> None:
    registry.plugins().unregister(plugin)
