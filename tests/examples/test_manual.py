"""The manual's examples run as they stand, its links lead somewhere, and its reference has every option."""

import argparse
import inspect
import re
import shlex
from pathlib import Path

import pytest

from accelcheck.cli import mutate, reduce, verify
from accelcheck.plugin import hooks
from accelcheck.pytest_front.options import OPTIONS

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]
QUICK = ("-p", "no:pytest_embedded", "-p", "no:labgrid")


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def first_block(page, language):
    return re.search(f"^```{language}\n(.*?)```", text(page), re.DOTALL | re.MULTILINE)[1]


def first_command(page, command):
    return shlex.split(re.search(f"^    accelcheck ({command} .*)", text(page), re.MULTILINE)[1])


def test_the_readme_shows_real_output(cli):
    status, printed = cli(*first_command("README.md", "verify"))
    assert status == 0
    assert set(first_block("README.md", "").splitlines()) <= set(printed.splitlines())


@pytest.mark.parametrize(("page", "command"), [("docs/command-line.md", "verify"), ("docs/mutation.md", "mutate")])
def test_the_first_command_passes(cli, page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed = cli(*first_command(page, command))
    assert status == 0, printed


@pytest.mark.parametrize(
    ("page", "needs", "options"),
    [
        ("README.md", "cocotb", "--accel-target=pynq --accel-model=tfc"),
        ("docs/pytest.md", "cocotb", "--accel-target=pynq --accel-model=tfc"),
        ("docs/operators.md", "onnxruntime", "--accel-target=cpu"),
        ("docs/rewrites.md", "qonnx", "--accel-target=cpu"),
        ("docs/ethos-u.md", "ethosu.vela", "--accel-target=ethos-u55-256"),
    ],
)
def test_the_first_test_passes(pytester, page, needs, options):
    pytest.importorskip(needs)
    pytester.makepyfile(test_example="import pytest\n" + first_block(page, "python"))
    pytester.makefile(".toml", known_faults=first_block("docs/known-faults.md", "toml"))
    outcomes = pytester.runpytest_subprocess(*options.split(), *QUICK).parseoutcomes()
    assert outcomes.keys() - {"warnings", "deselected"} == {"passed"}


def test_the_script_runs():
    names = {}
    exec(first_block("docs/architecture.md", "python"), names)
    assert names["build"].bench.result().verdict == "passed"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text(page)):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_every_page_option_and_hook_is_in_the_manual():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in text("README.md")] == []
    assert [name for name in OPTIONS if f"`--{name}" not in text("docs/pytest.md")] == []
    functions = [name for name, _ in inspect.getmembers(hooks) if name.startswith("accelcheck_")]
    assert [name for name in functions if f"`{name}(" not in text("docs/architecture.md")] == []
    commands = argparse.ArgumentParser().add_subparsers()
    for module in (verify, mutate, reduce):
        module.add_command(commands)
    manual = "".join(text(f"docs/{page}.md") for page in ("command-line", "mutation", "reduce"))
    flags = {
        flag for parser in commands.choices.values() for flag in re.findall(r"\[(--[\w-]+)", parser.format_usage())
    }
    assert [flag for flag in flags if flag not in manual] == []
