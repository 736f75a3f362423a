"""What scikit-build-core is told, and what goes into an sdist. Nothing is compiled."""

import errno
import tarfile

import pytest
from scikit_build_core.settings.skbuild_read_settings import SettingsReader

from kernelbuild import build as backend

OVERRIDE = "[[tool.scikit-build.overrides]]\n"
ALWAYS = f"{OVERRIDE}if.python-version = '>=3'\n"
END = '"f64[:], float"'
SOURCE = "from .made.table import BY\ndef scale(x, by):\n    return x * BY\n"


@pytest.fixture
def enter(project, monkeypatch):
    def write(more="", **arguments):
        monkeypatch.chdir(root := project(**arguments))
        with open("pyproject.toml", "a") as file:
            file.write(more)
        return root

    return write


@pytest.mark.parametrize(
    ("table", "given", "packages", "api"),
    [
        ("", {}, ["src/pkg"], "cp311"),
        ("[tool.scikit-build]\nwheel.packages = []\nwheel.py-api = ''", {}, [], ""),
        (f"{ALWAYS}wheel.packages = ['other']\nwheel.py-api = ''", {}, ["other"], ""),
        (f"{ALWAYS}wheel.packages = {{ pkg = 'lib/pkg' }}", {}, {"pkg": "lib/pkg"}, "cp311"),
        (f"{ALWAYS}inherit.wheel.packages = 'append'\nwheel.packages = ['other']", {}, ["src/pkg", "other"], "cp311"),
        (f"{OVERRIDE}if.python-version = '<3'\nwheel.packages = ['other']", {}, ["src/pkg"], "cp311"),
        (f"{OVERRIDE}if.state = 'editable'\nwheel.py-api = ''", {}, ["src/pkg"], "cp311"),
        (f"{ALWAYS}wheel.py-api = ''", {"wheel.py-api": "cp312"}, ["src/pkg"], "cp312"),
        ("", {"skbuild.wheel.packages": "other"}, ["other"], "cp311"),
    ],
)
def test_our_defaults_give_way_to_the_users_settings(enter, monkeypatch, table, given, packages, api):
    enter(table)
    monkeypatch.setattr(
        "scikit_build_core.build.build_wheel",
        lambda directory, settings, _: SettingsReader.from_file("pyproject.toml", settings, state="wheel").settings,
    )
    found = backend.build_wheel("dist", given)
    assert (found.wheel.packages, found.wheel.py_api, str(found.minimum_version)) == (packages, api, "1.1")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (END, f"{END}\n{OVERRIDE}if.failed = true\nwheel.py-api = 'py3'", "set wheel.py-api"),
        (END, f"{END}\n{OVERRIDE}wheel.py-api = ''", "At least one 'if'"),
        (END, f"{END}\n[tool.scikit-build]\nwheel.exclude = 1", "[tool.scikit-build]"),
        (END, f"{END}\n[tool.scikit-build]\nminimum-version = '99'", "is too old"),
        ('"1.0"', '"one"', "project.version"),
        ('"1.0"', '"1.0"\nreadme = "absent.md"', "absent.md"),
    ],
)
def test_what_the_backend_refuses_is_said_plainly(enter, capsys, old, new, complaint):
    path = enter() / "pyproject.toml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SystemExit):
        backend.prepare_metadata_for_build_wheel("metadata")
    assert complaint in capsys.readouterr().err


def test_a_full_disk_is_named_with_the_places_that_were_written(enter, monkeypatch, capsys):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    root = enter()
    monkeypatch.setattr("scikit_build_core.build.build_wheel", full)
    with pytest.raises(SystemExit):
        backend.build_wheel("dist")
    assert f"No space left on device, in {root / 'dist'} or " in capsys.readouterr().err


def test_an_sdist_holds_what_kernels_read_and_nothing_built(enter):
    root = enter("[tool.scikit-build]\nsdist.include = ['kept.log']\nsdist.exclude = ['notes']\n", source=SOURCE)
    wanted = {"src/pkg/made/__init__.py", "src/pkg/made/table.py", "kernelbuild.lock", "kept.log", "tests/data.whl"}
    unwanted = {"src/pkg/made/unread.py", "dist/a.whl", "wheelhouse/a.whl", "out [1]/a.tar.gz", "notes", "other.log"}
    for name in wanted | unwanted:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("version = 1\nBY = 3\n")
    (root / ".gitignore").write_text("made/\n*.lock\n*.log\n")
    with tarfile.open(root / "out [1]" / backend.build_sdist("out [1]")) as archive:
        names = [name.partition("/")[2] for name in archive.getnames()]
    assert wanted <= set(names) and not unwanted & set(names) and len(names) == len(set(names))


def test_an_sdist_from_setuptools_holds_a_helper_that_is_in_no_package(enter, python):
    root = enter(source="from table import BY\ndef scale(x, by):\n    return x * BY\n")
    (root / "table.py").write_text("BY = 3\n")
    script = "import setuptools, kernelbuild.setuptools as k\nsetuptools.setup(distclass=k.Distribution)"
    (root / "setup.py").write_text(script)
    python("-c", "import setuptools.build_meta as m; m.build_sdist('dist')", cwd=root)
    with tarfile.open(*root.glob("dist/*.tar.gz")) as archive:
        assert "some_distribution-1.0/table.py" in archive.getnames()


def test_an_sdist_that_could_not_be_built_is_refused(enter, capsys):
    path = enter() / "pyproject.toml"
    (path.parent / "src/pkg/kernels.py").rename(path.parents[1] / "outside.py")
    path.write_text(path.read_text().replace("src/pkg/kernels.py", "../outside.py"))
    with pytest.raises(SystemExit):
        backend.build_sdist("dist")
    assert "cannot hold ../outside.py" in capsys.readouterr().err
