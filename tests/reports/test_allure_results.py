"""What `--alluredir` holds."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from accelcheck import Result
from accelcheck_allure import pictures
from projects import entries, read
from toys import plant

FAULTS = {
    "wrong": ("failed", "Wrong output"),
    "throughput": ("failed", "Throughput"),
    "liveness": ("failed", "Hang"),
    "protocol": ("failed", "Protocol"),
    "resources": ("failed", "Resources"),
    "offload": ("failed", "Offload"),
    "crash": ("failed", "Compiler crash"),
    "lab": ("broken", "Infrastructure"),
    "bad input": ("broken", "Bad input"),
    "bug": ("broken", "Test error"),
    "missing": ("skipped", None),
    "none": ("passed", None),
}
OWN_STEPS = """
import allure, pytest

@pytest.fixture
def rig():
    allure.attach("42 degrees", "temperature")

@allure.feature("mine")
def test_own(accel, rig, tmp_path):
    with allure.step("my step"):
        allure.attach(b"\\x00\\xff", "my bytes")
    files = accel.open_record(accel.subject).files
    files["tool log"] = log = accel.new_folder("log") / "tool.log"
    log.write_text("first" + " " * 3_000_000 + "last")
    files["gone"] = tmp_path / "gone.fst"
"""
DIES_IN_SETUP = """
import os, pytest

@pytest.fixture(autouse=True)
def dies(request):
    if "double-w1a1" in request.node.name:
        os._exit(1)
"""


def verdicts(folder="results"):
    return {name: (each["status"], each["labels"].get("category")) for name, each in entries(folder).items()}


def test_a_case_has_its_groups_parameters_steps_and_attachments(project):
    plant(double_w1a1="wrong")
    project.runpytest("--alluredir=results", "--model=double-w1a1")
    (entry,) = entries().values()
    assert entry["titlePath"] == [entry["labels"][name] for name in ("parentSuite", "suite", "subSuite")]
    assert entry["titlePath"] == ["desk", "toy", "double"]
    assert (
        entry["parameters"].items() >= {"target": "desk", "backend": "toy", "model": "double", "bits": "w1a1"}.items()
    )
    assert entry["labels"]["evidence"] == "executed"
    assert "Again: <code>pytest &#x27;test_suite.py::test_model[desk-toy-double-w1a1]&#x27;" in entry["descriptionHtml"]
    steps = {step["name"].partition(":")[0]: step for step in entry["steps"]}
    assert list(steps)[:4] == ["Compile", "Run the golden model", "Run", "Compare"]
    assert steps["outputs"]["status"] == "failed"
    result = read(entry["files"]["result.json"])
    assert steps["Compile"]["stop"] - steps["Compile"]["start"] == round(result["seconds"]["compile"] * 1000)
    assert re.search(r"Second +100 +100", entry["files"]["Layers"].read_text())
    drawn = {
        name: [each.text for each in ElementTree.parse(path).findall("{*}text")]
        for name, path in entry["files"].items()
        if path.suffix == ".svg"
    }
    last_frame = f"frame {result['metrics']['frames'] - 1}"
    assert drawn.pop("Wrong outputs by frame and element")[1:] == ["element 0", "element 3", "frame 0", last_frame]
    assert {name: "; ".join(texts) for name, texts in drawn.items()} == {
        "Cycles a frame by layer": "estimated; measured; First; 60 / 60; Second; 100 / 100",
        "Busy, starved and blocked time by node": "busy; blocked; First; 60% / 40%; Second; 100% / 0%",
        "FIFO depth and peak": "depth; peak; First_fifo; 8 / 5",
    }
    assert "toy=1.2 beta\n" in Path("results/environment.properties").read_text()


def test_a_sweep_is_grouped_by_its_test(project):
    project.makepyfile(
        test_suite="""
        import accelcheck
        from accelcheck.operators import conv2d

        @accelcheck.matrix(conv2d, kernel=[1, 2], stride=[2])
        def test_sweep(accel, model): pass
        """
    )
    project.runpytest_subprocess("--alluredir=results")
    assert [entry["titlePath"] for entry in entries().values()] == [["desk", "toy", "test_sweep"]] * 2


def test_each_kind_of_failure_matches_its_own_category_and_no_other(project):
    widths = dict(zip(FAULTS, (f"w{w}a{a}" for w in (1, 2) for a in range(1, 9)), strict=False))
    Path("test_suite.py").write_text(
        Path("test_suite.py").read_text().replace('["w1a1", "w2a2"]', repr([*widths.values()]))
    )
    plant(**{f"double_{bits}": fault for fault, bits in widths.items()})
    project.runpytest("--alluredir=results", "--model=double")
    assert verdicts() == {f"test_model[desk-toy-double-{widths[fault]}]": each for fault, each in FAULTS.items()}
    for entry in entries().values():
        matched = [
            rule["name"]
            for rule in read("results/categories.json")
            if entry["status"] in rule["matchedStatuses"]
            and re.fullmatch(rule["messageRegex"], entry["statusDetails"]["message"])
        ]
        assert matched == [entry["labels"]["category"]] if "category" in entry["labels"] else not matched


def test_a_baseline_failure_is_filed_by_what_rose(project):
    project.runpytest("--baseline=base.json", "--update-baseline")
    plant(double_w1a1="slow", double_w2a2="large")
    project.runpytest("--baseline=base.json", "--alluredir=results", "--model=double")
    assert sorted(verdicts().values()) == [("failed", "Resources"), ("failed", "Throughput")]


def test_failures_that_are_not_a_checks(project):
    plant(double_w2a2="wrong")
    project.makepyfile(
        test_suite="""
        import pytest

        def test_unasserted(accel):
            accel.compile("double").run()

        def test_expected(accel):
            accel.compile("double").run().assert_fails("outputs")
            assert 1 == 2

        @pytest.mark.xfail(reason="reported")
        def test_known(accel):
            accel.compile("double").run().assert_matches_golden()

        def test_teardown(accel, request):
            request.addfinalizer(lambda: 1 / 0)

        def test_plain():
            pass
        """,
        test_damaged="import absent_module",
    )
    project.runpytest("--alluredir=results", "--continue-on-collection-errors")
    assert verdicts() == {
        "test_unasserted[desk-toy]": ("failed", "Wrong output"),
        "test_expected[desk-toy]": ("failed", "Other failure"),
        "test_known[desk-toy]": ("skipped", "Known fault"),
        "test_teardown[desk-toy]": ("broken", "Test error"),
        "test_plain": ("passed", None),
        "test_damaged.py": ("broken", "Test error"),
    }


def test_a_run_that_fails_as_a_whole_or_stops_early_is_not_green(project):
    project.runpytest("--alluredir=results", "--require=rival")
    assert verdicts()["--require rival"] == ("broken", "Infrastructure")
    plant(double_w2a2="wrong")
    project.runpytest("--alluredir=stopped", "-x")
    assert sorted(status for status, _ in verdicts("stopped").values()) == ["failed", "passed", "unknown", "unknown"]


def test_history_ids_are_stable_and_never_collide(project):
    project.makepyfile(
        test_suite="""
        import accelcheck

        @accelcheck.matrix(pe=[1, 11], simd=[16, 6], thing=[object()])
        def test_fold(accel, pe, simd, thing): pass
        """
    )
    ids = []
    for index, more in enumerate(([], ["--seed=3"], ["--engine=cocotb"])):
        project.runpytest(f"--alluredir=run{index}", "--target=desk,rack", *more)
        ids.append(
            {name: (each["historyId"], each["parameters"]["case"]) for name, each in entries(f"run{index}").items()}
        )
    assert ids[0] == ids[1]
    assert len({each for run in (ids[0], ids[2]) for pair in run.values() for each in pair}) == 2 * 2 * 8


def test_two_targets_in_one_folder_are_two_entries_and_the_users_files_stay(project):
    project.mkdir("results")
    Path("results/categories.json").write_text('[{"name": "Mine", "messageRegex": "x"}]')
    Path("results/environment.properties").write_text("site=Lund\n")
    for target, fault in (("desk", "wrong"), ("rack", None)):
        plant(double_w1a1=fault)
        project.runpytest("--alluredir=results", "--model=double-w1a1", "--target", target)
    assert sorted(status for status, _ in verdicts().values()) == ["failed", "passed"]
    assert [rule["name"] for rule in read("results/categories.json")][:2] == ["Mine", "Wrong output"]
    assert Path("results/environment.properties").read_text().count("site=Lund\naccelcheck=") == 1


@pytest.mark.parametrize("where", ["call", "setup"])
def test_a_crashed_worker_gives_one_broken_case_and_erases_nothing(project, where):
    if where == "call":
        plant(double_w2a2="killed")
    else:
        Path("test_suite.py").write_text(Path("test_suite.py").read_text() + DIES_IN_SETUP)
    project.runpytest_subprocess("-n1", "--alluredir=results", "--clean-alluredir", timeout=300)
    assert sorted(verdicts().values(), key=str) == [("broken", "Infrastructure"), *[("passed", None)] * 3]
    assert all(entry["titlePath"][:2] == ["desk", "toy"] for entry in entries().values())


def test_all_that_a_worker_in_another_folder_gathers_reaches_the_controller(project, tmp_path):
    project.makepyfile(test_own=OWN_STEPS)
    for path in project.path.glob("*.*"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    run = project.runpytest_subprocess(
        "-d", f"--tx=popen//chdir={tmp_path}", "--alluredir=results", "--seed=0", timeout=300
    )
    run.assert_outcomes(passed=5)
    assert len(entries()) == 5
    assert not (tmp_path / "results").exists()
    own = entries()["test_own[desk-toy]"]
    assert own["labels"]["feature"] == "mine"
    assert Path("results", own["steps"][-1]["attachments"][0]["source"]).read_bytes() == b"\x00\xff"
    assert re.fullmatch(r"first +\n\[[\d,]+ bytes left out\]\n +last", own["files"]["tool log"].read_text())
    assert "is not a file" in own["files"]["gone"].read_text()
    (container,) = map(read, Path("results").glob("*-container.json"))
    assert container["children"] == [own["uuid"]]
    (attached,) = (each for fixture in container["befores"] for each in fixture.get("attachments", ()))
    assert (attached["name"], Path("results", attached["source"]).read_text()) == ("temperature", "42 degrees")


def test_pictures_hold_names_as_text_and_stay_small():
    nodes = [{"name": f"<b>&\x00{index}", "estimated_cycles": index, "measured_cycles": None} for index in range(5000)]
    details = {"nodes": nodes, "mismatches": [[frame, 70_000] for frame in range(9000)], "output_elements": 70_001}
    drawn = dict(pictures.drawn(Result("case", None, "toy", None, 0, (), details=details)))
    texts = [each.text for each in ElementTree.fromstring(drawn["Cycles a frame by layer"]).iter() if each.text]
    assert r"<b>&\x004999" in texts
    assert "The largest 100 of 5000." in texts
    assert max(map(len, drawn.values())) < 40_000
