import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import kernelbuild
from kernelbuild.cli import main
from kernelbuild.codegen.compiler import Cache


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: b"x" + data[1:]])
def test_a_spoilt_entry_is_made_again(tmp_path, damage):
    path = Cache(tmp_path).obtain(["key"], ".o", lambda: b"contents")
    path.write_bytes(damage(path.read_bytes()))
    assert Cache(tmp_path).obtain(["key"], ".o", lambda: b"contents").read_bytes() == b"contents"
    assert Cache(tmp_path).obtain(["key"], ".o", pytest.fail) == path


def test_compile_recovers_when_every_entry_is_spoilt(tmp_path, python):
    script = tmp_path / "script.py"
    script.write_text("import kernelbuild\ndef f(x):\n    return x + 1\nprint(kernelbuild.compile(f, 'int')(41))\n")
    assert python(script, KERNELBUILD_CACHE_DIR=tmp_path / "cache") == "42\n"
    for path in (tmp_path / "cache").glob("*/*o"):
        path.write_bytes(path.read_bytes()[:100])
    assert python(script, KERNELBUILD_CACHE_DIR=tmp_path / "cache") == "42\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs SIGKILL")
@pytest.mark.parametrize("writes", [1, 2])
def test_a_kill_in_mid_write_leaves_nothing_that_is_used(tmp_path, python, writes):
    program = f"""
import os, pathlib, sys
from kernelbuild.codegen.compiler import Cache
write, count = pathlib.Path.write_bytes, []
def dying(path, data):
    count.append(write(path, data if len(count) + 1 < {writes} else data[:3]))
    if len(count) == {writes}:
        os.kill(os.getpid(), 9)
pathlib.Path.write_bytes = dying
Cache(pathlib.Path(sys.argv[1])).obtain(["key"], ".o", lambda: b"the old contents")
"""
    python("-c", program, tmp_path, status=-9)
    assert Cache(tmp_path).obtain(["key"], ".o", lambda: b"new").read_bytes() == b"new"


def test_writers_that_race_and_trim_always_get_whole_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELBUILD_CACHE_MB", "1")

    def work(k):
        data = bytes([k % 7]) * 300_000
        return Cache(tmp_path).obtain([str(k % 7)], ".o", lambda: data).read_bytes() == data

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(80)))


def test_the_cap_removes_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELBUILD_CACHE_MB", "1")
    store = Cache(tmp_path)
    paths = [store.obtain([name], ".o", lambda: bytes(400_000)) for name in "ab"]
    for path in tmp_path.glob("*/*"):
        os.utime(path, (time.time() - 5000,) * 2)
    store.obtain(["a"], ".o", pytest.fail)
    paths.append(store.obtain(["c"], ".o", lambda: bytes(400_000)))
    assert [path.exists() for path in paths] == [True, False, True]


def test_the_command_shows_and_clears_only_what_is_ours(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("KERNELBUILD_CACHE_DIR", str(tmp_path))
    other = Cache().obtain(["a"], ".o", lambda: bytes(300_000)).with_name("notes.txt")
    other.write_text("mine")
    assert main(["cache"]) == main(["cache", "clear"]) == 0
    assert [line.split(": ")[-1] for line in capsys.readouterr().out.splitlines()] == [
        "1 entries, 0.3 MB of at most 2000",
        "removed 0.3 MB",
        "0 entries, 0.0 MB of at most 2000",
    ]
    assert other.exists()
    monkeypatch.setenv("KERNELBUILD_CACHE_MB", "2G")
    with pytest.raises(kernelbuild.BuildError, match="whole number of megabytes"):
        Cache()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other directories")
def test_the_directory_is_the_chosen_or_the_usual_one(tmp_path, monkeypatch):
    for name in ("KERNELBUILD_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value, directory in (
        ("HOME", tmp_path, ".cache/kernelbuild"),
        ("XDG_CACHE_HOME", tmp_path / "xdg", "xdg/kernelbuild"),
        ("KERNELBUILD_CACHE_DIR", "~/own", "own"),
    ):
        monkeypatch.setenv(name, str(value))
        assert Cache().directory == tmp_path / directory
