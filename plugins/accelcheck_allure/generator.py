"""Allure 3, from npm: installs it, and builds a report that asks nothing of any outside host."""

import hashlib
import json
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from accelcheck import BadInput, MissingTool, ToolError
from accelcheck.plugin import TrackedFolder, process, read_json, read_text, tools, write_atomically
from accelcheck_allure import categories

VERSION = "3.34.1"
OLDEST_NODE = 26
HISTORY_LENGTH = 30
_ANALYTICS = re.compile(
    r'<script async src="https://www\.googletagmanager\.com/[^>]*></script>\s*<script>.*?</script>', re.S
)
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"
# The tree, the parameters and the description show these already.
_HIDDEN_LABELS = "again category framework language package thread parentSuite suite subSuite target backend model bits"


@dataclass(frozen=True)
class Look:
    title: str
    single_file: bool
    headline: Mapping[str, int] = field(default_factory=dict)
    """Counts for the top of the page, before those of the categories."""


def _node() -> str:
    mend = f"Install Node.js {OLDEST_NODE} or later, with npm, and then run: accelcheck install allure"
    if not (node := shutil.which("node")):
        raise MissingTool(f"the HTML report needs Node.js, which is not on PATH. {mend}")
    found = process.run_tool([node, "--version"], limit=60).strip()
    if int(found.lstrip("v").partition(".")[0]) < OLDEST_NODE:
        raise MissingTool(f"Node.js at {node} is {found}, which is too old for the HTML report. {mend}")
    return node


def _prefix() -> Path:
    return tools.root() / f"allure-{VERSION}"


def program() -> list[str]:
    node, script = _node(), _prefix() / "node_modules/allure/cli.js"
    if not script.is_file():
        raise MissingTool("Allure is not installed. Run: accelcheck install allure")
    return [node, str(script)]


def install() -> str:
    _node()
    tools.root().mkdir(parents=True, exist_ok=True)
    with FileLock(tools.root() / "allure.lock"):
        if not _prefix().exists():
            with tempfile.TemporaryDirectory(dir=tools.root()) as scratch:
                partial = Path(scratch, "allure")
                flags = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
                process.run_tool(["npm", "install", *flags, "--prefix", partial, f"allure@{VERSION}"], limit=900)
                partial.rename(_prefix())
    return f"allure {VERSION} is at {_prefix()}"


def build(results: Sequence[Path], out: Path, history: Path, look: Look) -> Path:
    """Write the report into `out` and add this run to `history`. Returns the page to open."""
    entries = [entry for folder in results for entry in read_results(folder)]
    before, after = _history_around(history, entries)
    command = program()
    folder = TrackedFolder(out)
    folder.refuse_foreign("index.html")
    with tempfile.TemporaryDirectory(prefix="accelcheck-report-") as temporary:
        scratch = Path(temporary)
        (scratch / "history.jsonl").write_text("".join(before), encoding="utf-8")
        (scratch / "allurerc.json").write_text(json.dumps(_config(results, entries, look)))
        # Allure reads these arguments as patterns, and passes over links, so it is given copies.
        copies = [f"results-{index}" for index in range(len(results))]
        for copy, each in zip(copies, results, strict=True):
            shutil.copytree(each, scratch / copy)
        finished = process.run([*command, "generate", *copies], limit=1800, cwd=scratch)
        page = scratch / "site/index.html"
        if finished.status != 0 or not page.is_file():
            raise ToolError(f"Allure {finished.ending}, and made no report:\n{finished.tail()}")
        runs = _lines(scratch / "history.jsonl")
        if len(runs) <= len(before) or not json.loads(runs[-1])["testResults"]:
            raise ToolError(f"Allure read none of the {len(entries)} results:\n{finished.tail()}")
        page.write_text(_offline(page.read_text(encoding="utf-8")), encoding="utf-8")
        folder.copy(page, page.name) if look.single_file else folder.copy(page.parent, "")
        folder.remove_stale()
        history.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(history, "".join((runs + after)[-HISTORY_LENGTH:]))
    return out / page.name


def read_results(folder: Path) -> list[dict[str, Any]]:
    # Allure itself would call an empty folder passed, and pass over a damaged file.
    entries = [(path, read_json(path)) for path in sorted(folder.glob("*-result.json"))]
    if not entries:
        raise BadInput(f"{folder} holds no Allure results; `pytest --alluredir DIR` writes them")
    for path, entry in entries:
        if not isinstance(entry, dict):
            raise BadInput(f"{path}: not an Allure result")
    return [entry for _, entry in entries]


def _lines(path: Path) -> list[str]:
    return [f"{line}\n" for line in read_text(path).split("\n") if line.strip()]


def _history_around(path: Path, entries: Sequence[dict[str, Any]]) -> tuple[list[str], list[str]]:
    """The runs before and after this one. A run whose report is built again takes its own earlier place."""
    lines = _lines(path) if path.exists() else []
    ids = {hashlib.md5(str(entry.get("uuid")).encode(), usedforsecurity=False).hexdigest() for entry in entries}
    same = None
    for index, line in enumerate(lines):
        try:
            earlier = {each["id"] for each in json.loads(line)["testResults"].values()}
        except ValueError, KeyError, TypeError, AttributeError:
            raise BadInput(f"{path}: entry {index + 1} is not a run of Allure's history; remove that line") from None
        if earlier and earlier <= ids and len(earlier) >= len({entry.get("historyId") for entry in entries}):
            same = index
    return (lines, []) if same is None else (lines[:same], lines[same + 1 :])


def _config(results: Sequence[Path], entries: Sequence[dict[str, Any]], look: Look) -> dict[str, Any]:
    # Allure 3 takes categories from here, and not from categories.json.
    rules = {rule["name"]: rule for folder in results for rule in categories.merged(folder / "categories.json")}
    latest = {each.get("historyId"): each for each in sorted(entries, key=lambda each: each.get("start", 0))}.values()
    labels = [label for each in latest for label in each.get("labels", ())]
    counted = Counter(label["value"] for label in labels if label["name"] == "category")
    trend = {"unit": "cycles", "better": "lower", "group": "rate"}
    return {
        "name": look.title,
        "output": "site",
        "historyPath": "history.jsonl",
        "variables": {name: str(count) for name, count in (*look.headline.items(), *counted.most_common())},
        "hideLabels": _HIDDEN_LABELS.split(),
        "categories": [rule | {"groupByMessage": False, "expand": True} for rule in rules.values()],
        "performance": {
            "groups": {"rate": {"title": "Cycles a frame"}},
            "metrics": {each.get("fullName", ""): {"title": each.get("name"), **trend} for each in latest},
        },
        "plugins": {
            "awesome": {"options": {"singleFile": look.single_file, "defaultSortBy": "status,asc", "layout": "split"}}
        },
    }


def _offline(page: str) -> str:
    """Allure's page loads Google Analytics, with no switch. The policy also stops whatever else might call out."""
    page, heads = re.subn(
        "<head>", f'<head>\n<meta http-equiv="Content-Security-Policy" content="{_POLICY}">', page, count=1
    )
    page = _ANALYTICS.sub("", page, count=1)
    if not heads or "googletagmanager.com" in page:
        raise ToolError("Allure's page is not as expected, so its analytics could not be removed")
    return page
