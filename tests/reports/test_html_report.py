"""The HTML report, built by the real Allure and opened in a real Chromium."""

import functools
import http.server
import json
import re
import shutil
import threading
from pathlib import Path

import pytest
import pywellen

import faulty_dataflow
from accelcheck.errors import MissingTool
from accelcheck.support import tools
from accelcheck_allure import generator
from projects import QUICK, entries, read
from toys import plant

MARKUP = "<img src=x onerror=window.hit=1><i>a</i>"
NETWORKS = """
import accelcheck

@accelcheck.matrix(model="tfc", bits=["w1a1", "w1a2", "w2a2", "w4a4"])
def test_network(accel, model):
    accel.compile(model, target_fps=10_000, config={"Defaults": {"depth": 32}}).run(8, stall=0).assert_passed()
"""


@pytest.fixture
def allure():
    try:
        generator.program()
    except MissingTool as error:
        pytest.skip(str(error))


@pytest.fixture
def browse():
    """Opens a page. A request for anything outside its folder or server is blocked, and fails the test."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    faults = []

    def open_page(url):
        def route(request):
            if request.request.url.startswith(url.rpartition("/")[0] + "/"):
                request.continue_()
            else:
                faults.append(request.request.url)
                request.abort()

        page = browser.new_page(viewport={"width": 1600, "height": 1600})
        page.set_default_timeout(120_000)
        page.route("**/*", route)
        page.on("pageerror", faults.append)
        # The page's own policy stops a request before it can be routed, and says so here.
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.goto(url)
        return page

    with (
        playwright.sync_playwright() as started,
        started.chromium.launch(executable_path=chromium, args=quiet) as browser,
    ):
        yield open_page
    assert not faults


def shows(page, text):
    page.get_by_text(text).filter(visible=True).first.wait_for()


def test_two_nights_with_a_slowdown_a_wrong_output_and_a_killed_worker(allure, browse, pytester, cli):
    try:
        tools.find(tools.VERILATOR)
    except MissingTool as error:
        pytest.skip(str(error))
    pytester.makeini(f"[pytest]\naddopts = {QUICK}")
    pytester.makeconftest(Path(faulty_dataflow.__file__).read_text())
    pytester.makepyfile(test_networks=NETWORKS)
    plan = 'targets = ["pynq"]\nworkers = 1\nbaseline = "base.json"\n'
    Path("nightly.toml").write_text(plan + 'pytest_args = ["--update-baseline"]')
    plant()
    assert cli("nightly")[0] == 0
    Path("nightly.toml").write_text(plan)
    plant(tfc_w1a1="slow", tfc_w1a2="killed", tfc_w2a2="wrong")
    status, text = cli("nightly")
    assert (status, "Newly failing (3)" in text, "Slower (1)" in text) == (1, True, True), text
    expected = {"w1a1": "Throughput", "w1a2": "Infrastructure", "w2a2": "Wrong output"}
    found = {name[-5:-1]: each for name, each in entries("nightly-runs/latest/allure-results").items()}
    assert {bits: each["labels"].get("category") for bits, each in found.items()} == expected | {"w4a4": None}
    attached = found["w2a2"]["files"]
    waves = pywellen.Waveform(str(shutil.copyfile(attached["waves.fst"], "waves.fst")))
    signals = {each.full_name.removeprefix("TOP.ac_testbench."): each for each in waves.all_vars()}
    cycle = read(attached["result.json"])["details"]["failing_cycle"]
    (time,) = (time for time, value in signals["cycle"].signal if value == cycle)
    assert [signals[f"dut.m_axis_t{role}"].signal.value_at(time) for role in ("valid", "ready")] == [1, 1]

    page = browse(Path("nightly-runs/latest/report/index.html").resolve().as_uri())
    for text in ("Newly failing", "verilator", "pynq-z1"):
        shows(page, text)
    page.get_by_text("Categories").first.click()
    for bits, category in expected.items():
        page.get_by_text(f"test_network[pynq-z1-dataflow-tfc-{bits}]").first.click()
        shows(page, f"Category: {category}")
        page.get_by_test_id("test-result-tab-history").click()
        history = page.get_by_test_id("test-result-history-item")
        history.first.wait_for()
        assert history.count() == 1
        assert "passed" in history.inner_html()
    page.get_by_test_id("test-result-tab-attachments").click()
    page.get_by_text("Wrong outputs by frame and element").click()
    page.wait_for_function("[...document.images].some(image => image.naturalWidth === 760)")
    page.goto(page.url.partition("#")[0] + "#/metrics")
    shows(page, re.compile(r"\+\d+ cycles"))


def test_a_served_report_shows_names_as_text(allure, browse, project, cli):
    project.makepyfile(
        test_suite=f"""
        import pytest

        @pytest.mark.parametrize("name", [{MARKUP!r}])
        def test_it(accel, name):
            accel.compile("double").run().assert_passed()
        """
    )
    plant(**{"double_w2a2": "resources", "layer name": MARKUP})
    project.runpytest("--alluredir=results [1]")
    assert cli("report", "results [1]", "--name", MARKUP)[0] == 0
    assert "googletagmanager" not in Path("allure-report/index.html").read_text()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project.path / "allure-report")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = browse(f"http://127.0.0.1:{server.server_port}/index.html")
        page.get_by_text(f"test_it[desk-toy-{MARKUP}]").first.click()
        shows(page, f"Resources. resources: planted in {MARKUP}")
        shows(page.frame_locator("iframe"), f"test_it[desk-toy-{MARKUP}]")
        page.get_by_text("Layers", exact=True).click()
        shows(page, f"{MARKUP} 100 100")
        for frame in page.frames:
            assert frame.locator("img[src=x], i:text-is('a')").count() == 0
        assert page.evaluate("window.hit") is None
        server.shutdown()


def test_history_is_carried_forward_and_a_rebuilt_run_counts_once(allure, project, cli):
    def history():
        return [json.loads(line)["name"] for line in Path("allure-report/history.jsonl").read_text().splitlines()]

    project.runpytest("--alluredir=first")
    project.runpytest("--alluredir=second")
    assert cli("report", "first", "--name=one")[0] == 0
    Path("allure-report/notes.txt").write_text("mine")
    assert cli("report", "second", "--name=two")[0] == 0
    assert read("allure-report/widgets/statistic.json") == {"total": 4, "passed": 4}
    assert cli("report", "first", "--name=one again", "--single-file")[0] == 0
    assert history() == ["one again", "two"]
    files = [path.name for path in Path("allure-report").rglob("[!.]*")]
    assert sorted(files) == ["history.jsonl", "index.html", "notes.txt"]
    assert Path("allure-report/notes.txt").read_text() == "mine"
    assert "<title>one again</title>" in re.sub(
        r"\s*(</?title>)\s*", r"\1", Path("allure-report/index.html").read_text()
    )


def test_what_is_missing_or_damaged_is_named(project, cli, monkeypatch):
    project.mkdir("allure-results")
    status, text = cli("report")
    assert (status, "holds no Allure results" in text) == (2, True)
    project.runpytest("--alluredir=allure-results")
    Path("history").write_text("{}\n")
    status, text = cli("report", "--history=history")
    assert (status, "history: entry 1 is not a run" in text) == (2, True)
    monkeypatch.setenv("PATH", str(project.path))
    for command in (["report"], ["install", "allure"]):
        status, text = cli(*command)
        assert (status, "Install Node.js 26 or later" in text) == (3, True)
    Path("allure-results/cut-result.json").write_text('{"name": ')
    status, text = cli("report")
    assert (status, "cut-result.json:1: not valid JSON" in text) == (2, True)
