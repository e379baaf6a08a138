import hashlib
import os
import subprocess
import sys
import time

import pytest

from accelcheck import BadInput, ToolError, cache

BUILDER = """
import pathlib, sys, time
from accelcheck import cache

def make(folder):
    with open(sys.argv[1], "a") as log:
        log.write("made\\n")
    (folder / "first half").write_text("1")
    time.sleep(float(sys.argv[2]))
    (folder / "second half").write_text("2")

print(cache.entry("things", "key", make))
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELCHECK_CACHE", str(tmp_path / "cache"))


def builder(log, seconds):
    return subprocess.Popen([sys.executable, "-c", BUILDER, log, str(seconds)], stdout=subprocess.PIPE, text=True)


def filled(key, text="right"):
    return cache.entry("things", key, lambda folder: (folder / "file").write_text(text))


def test_two_processes_make_an_entry_once(tmp_path):
    folders = {child.communicate()[0] for child in [builder(tmp_path / "log", 1) for _ in range(2)]}
    assert len(folders) == 1
    assert (tmp_path / "log").read_text() == "made\n"


def test_a_killed_build_leaves_nothing_that_is_trusted(tmp_path):
    child = builder(tmp_path / "log", 600)
    while not list(tmp_path.rglob("first half")):
        assert child.poll() is None
        time.sleep(0.05)
    child.kill()
    child.communicate()
    assert (filled("key") / "file").read_text() == "right"
    assert not list(tmp_path.rglob("first half"))


@pytest.mark.parametrize("damage", [lambda path: path.write_text("wrong"), lambda path: path.unlink()])
def test_a_damaged_entry_is_made_again(damage):
    damage(filled("key") / "file")
    assert (filled("key") / "file").read_text() == "right"


def test_a_whole_entry_is_kept():
    filled("key")
    assert (filled("key", "new") / "file").read_text() == "right"


def test_a_full_disk_is_a_tool_error_and_leaves_no_entry():
    def make(folder):
        (folder / "file").write_text("half")
        raise OSError(28, "No space left on device")

    with pytest.raises(ToolError, match="No space left"):
        cache.entry("things", "key", make)
    assert (filled("key") / "file").read_text() == "right"


def test_past_the_cap_the_oldest_entries_go_but_none_in_use(monkeypatch):
    oldest, old, used_again = (filled(key, "x" * 400) for key in range(3))
    for days, folder in ((3, oldest), (2, old), (9, used_again)):
        os.utime(folder / "seal.json", (0, time.time() - days * 86400))
    filled(2)
    monkeypatch.setenv("ACCELCHECK_CACHE_GB", "0.000001")
    newest = filled("new")
    assert [folder.exists() for folder in (oldest, old, used_again, newest)] == [False, True, True, True]


def test_a_bad_cap_is_refused(monkeypatch):
    monkeypatch.setenv("ACCELCHECK_CACHE_GB", "10GB")
    with pytest.raises(BadInput, match="ACCELCHECK_CACHE_GB"):
        filled("key")


def test_damage_deep_in_a_large_file_is_noticed():
    def make(folder):
        (folder / "file").write_bytes(bytes(40 << 20))

    with (cache.entry("things", "large", make) / "file").open("r+b") as file:
        file.seek(30 << 20)
        file.write(b"!")
    assert not any((cache.entry("things", "large", make) / "file").read_bytes()[30 << 20 :][:10])


def test_a_program_that_lost_its_run_bit_is_made_again():
    def make(folder):
        (folder / "program").write_text("#!/bin/sh\necho ran")
        (folder / "program").chmod(0o755)

    (cache.entry("things", "program", make) / "program").chmod(0o644)
    assert subprocess.check_output([cache.entry("things", "program", make) / "program"]) == b"ran\n"


def test_an_entry_of_the_first_release_is_left_for_it():
    theirs = cache.root() / "kind" / hashlib.sha256(b'"key"').hexdigest()[:32]
    theirs.mkdir(parents=True)
    (theirs / "file").write_text("in use")
    (theirs / "seal.json").write_text('{"file": [6, 0]}')
    cache.entry("kind", "key", lambda folder: (folder / "file").write_text("ours"))
    assert (theirs / "file").read_text() == "in use"
