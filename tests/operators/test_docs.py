"""The examples in the pages on sweeps, rewrites and known faults run as they stand."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
QUICK = ("-p", "no:pytest_embedded", "-p", "no:labgrid")


def first_block(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


@pytest.mark.parametrize(("page", "needs"), [("operators.md", "onnxruntime"), ("rewrites.md", "qonnx")])
def test_the_first_example_passes(pytester, page, needs):
    pytest.importorskip(needs)
    pytester.makepyfile(test_example=first_block(page, "python"))
    pytester.makefile(".toml", known_faults=first_block("known-faults.md", "toml"))
    outcomes = pytester.runpytest_subprocess("--accel-target=cpu", *QUICK).parseoutcomes()
    assert outcomes.keys() - {"warnings"} == {"passed"}
