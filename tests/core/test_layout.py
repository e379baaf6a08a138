"""The rules of the layout that import-linter cannot keep."""

import ast
import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from accelcheck.plugin import registry

ROOT = Path(__file__).parents[2]
# Part of the QONNX file format.
FORMAT_WORDS = {("annotations.py", "finn_datatype"), ("dialects.py", "finn"), ("dialects.py", "finn.custom_op.general")}


def door():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (contract,) = (each for each in contracts if "door" in each["name"])
    return [entry.partition("-> ")[2] for entry in contract["ignored_imports"]]


def test_the_door_is_small_and_is_the_one_in_the_manual():
    manual = (ROOT / "docs/architecture.md").read_text().partition("## The plugins' door")[2].partition("\n## ")[0]
    listed = re.findall(
        r"`(accelcheck[\w.]*)`", "".join(row.split("|")[1] for row in manual.splitlines() if "|" in row)
    )
    assert sorted(listed) == sorted(door())
    assert len(door()) <= 15


def test_plugins_take_only_the_names_that_the_door_offers():
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module in door():
                offered = getattr(importlib.import_module(node.module), "__all__", None)
                taken = {each.name for each in node.names if f"{node.module}.{each.name}" not in door()}
                assert offered is None or taken <= set(offered), path


def test_the_cores_code_names_no_backend_stage_or_vendor():
    words = {*registry.backends(), *registry.stages(), "xilinx", "amd", "pynq", "ethos", "ethosu", "yosys"} - {"board"}
    found = []
    for path in (ROOT / "harness").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        texts += [node.id for node in nodes if isinstance(node, ast.Name)]
        for text in texts:
            named = text == "board" or words.intersection(re.split(r"[\W_]+", str(text).lower()))
            if named and (path.name, text) not in FORMAT_WORDS:
                found.append((path.name, text))
    assert found == []


def test_listing_the_plugins_imports_nothing_heavy():
    code = "from accelcheck.cli import main; import sys; main(['targets']); print({'numpy', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "set()"
