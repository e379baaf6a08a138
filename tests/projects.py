"""Fixtures for tests of the two fronts and of the reports, all on the toy compiler."""

import json
from pathlib import Path

import pytest

import toys
from accelcheck.plugin import registry

# Other projects' plugins are slow to import, and have tests of their own here.
QUICK = "-p no:pytest_embedded -p no:labgrid -p no:cacheprovider"


@pytest.fixture
def project(pytester):
    """A user's project: the toy compiler in its conftest, and a suite of four cases."""
    pytester.makeini(f"[pytest]\naddopts = {QUICK}")
    pytester.makeconftest(Path(toys.__file__).read_text())
    pytester.makepyfile(test_suite=toys.SUITE)
    return pytester


@pytest.fixture
def verify(cli, tmp_path, monkeypatch):
    """`accelcheck verify double --target desk`, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    registry.plugins().register(toys)
    yield lambda *more: cli("verify", "double", "--target", "desk", *more)
    registry.plugins().unregister(toys)


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def entries(folder="results"):
    """Allure's results by name, with labels and parameters as dicts. Each case must be there once."""
    found = [read(path) for path in Path(folder).glob("*-result.json")]
    for entry in found:
        for kind in ("labels", "parameters"):
            entry[kind] = {each["name"]: each.get("value") for each in entry[kind]}
        entry["files"] = {each["name"]: Path(folder, each["source"]) for each in entry["attachments"]}
    named = {entry["name"]: entry for entry in found}
    assert len(named) == len(found)
    return named
