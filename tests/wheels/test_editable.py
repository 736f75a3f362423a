"""An editable install, and a module in place, follow their sources by their contents."""

import json
import os
import shutil
import sysconfig

import pytest

from kernelbuild.codegen.compiler import Cache, find_toolchain
from kernelbuild.core.options import Options
from kernelbuild.driver.processors import runnable_sets
from kernelbuild.registry import installed

KERNELS = "from pkg.helpers import shift\n\nBY = {}\n\ndef scale(x):\n    return shift(x) * BY\n"
HELPERS = "def shift(x):\n    return x + {}\n"
CALL = "from pkg._fast.cpu_openmp import scale; print(scale(1.0))"
SETUP = "import setuptools, kernelbuild.setuptools as k\nsetuptools.setup(distclass=k.Distribution)"


@pytest.fixture
def editable(python, project, install):
    """Gives a way to save the sources, one to run Python, and one to add kernelbuild to the environment."""

    def save(by=2, shift=1, kernels='scale = "float"', **files):
        return project(
            kernels, KERNELS.format(by), 'isa = "baseline"\nfallback = "python"', helpers=HELPERS.format(shift), **files
        )

    def make(**environment):
        root = save()
        python("-c", "import kernelbuild.build as backend; backend.build_editable('dist')", cwd=root, **environment)
        executable = install(*root.glob("dist/*.whl"))

        def add_kernelbuild():
            [packages] = executable.parents[1].glob("lib/*/site-packages")
            (packages / "more.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")

        def run(code=CALL, **more):
            return python("-c", code, executable=executable, cwd=executable.parent, **more)

        return save, run, add_kernelbuild

    return make


def test_a_module_is_rebuilt_when_what_it_read_changes(editable):
    save, run, add_kernelbuild = editable()
    root = save(**{"__init__": "from pkg._fast import scale", "other": "unread = 1"})
    assert run("import pkg; print(pkg.scale(1.0))") == "4.0\n"

    # Neither the size nor the date gives this change away.
    before = (source := root / "src/pkg/kernels.py").stat()
    save(by=3)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    said = run(status=1)
    assert f"ImportError: pkg._fast is stale, because {source} has changed\nhelp: install kernelbuild" in said
    plain = "import pkg.kernels, pkg._fast as f; print(f.scale is f.cpu_openmp.scale is pkg.kernels.scale); "
    assert run(plain + CALL, KERNELBUILD_DISABLE=1) == "True\n6.0\n"

    add_kernelbuild()
    assert run() == f"kernelbuild: rebuilding pkg._fast, because {source} has changed\n6.0\n"
    assert run() == "6.0\n"
    save(by=3, shift="unknown")
    assert "cannot be rebuilt\nerror: " in (said := run(status=1)) and "helpers.py:2" in said
    save(by=3, shift=4)
    assert run().endswith("helpers.py has changed\n15.0\n")


def test_an_editable_build_is_for_this_processor_and_is_stale_on_another(python, project, tmp_path):
    root, package = project(), tmp_path / "site/pkg/_fast"
    flags = "--editable", "--this-processor", "--link=pkg._fast", f"--output={package}"
    python("-m", "kernelbuild", "generate", root, *flags)

    def run(**environment):
        return python("-c", "import pkg._fast as f; print(f.cpu_openmp.__isa__)", cwd=tmp_path / "site", **environment)

    *others, best = runnable_sets(installed().target("cpu_openmp"), find_toolchain(), Options(), Cache())
    assert run() == f"{best.name}\n"
    [library] = package.glob("*.so")
    assert {one for one in (*others, best) if f"_{one.name}".encode() in library.read_bytes()} == {best}

    settings = json.loads((package / "_editable.json").read_text())
    assert settings["processor"]["features"] == sorted(best.features)
    settings["processor"]["features"].append("vsx")
    (package / "_editable.json").write_text(json.dumps(settings))
    assert run().endswith(f"because this processor lacks vsx\n{best.name}\n")
    assert "because KERNELBUILD_ISA has changed" in run(KERNELBUILD_ISA="baseline")


@pytest.mark.shipping
def test_processes_share_one_rebuild_and_a_cut_one_is_done_again(editable):
    save, run, add_kernelbuild = editable()
    add_kernelbuild()
    save(kernels='scale = "float"\nshift = "int"')
    child = "from pkg._fast import shift; assert shift(1) == 2"
    together = f"import subprocess as s, sys; c = [s.Popen([sys.executable, '-c', {child!r}]) for _ in 'abc']"
    assert run(together + "; sys.exit(max(one.wait() for one in c))").count("rebuilding") == 1
    run("import os, pkg._fast as f; os.remove(f.__path__[0] + '/_inputs.json')")
    assert run().endswith("its last build did not finish\n4.0\n")


@pytest.mark.shipping
def test_plain_functions_that_stand_in_for_kernels_follow_too(editable):
    save, run, add_kernelbuild = editable(CC="no-such-compiler")
    assert run() == "4.0\n"
    add_kernelbuild()
    save(by=3)
    assert run().endswith("this build is pure Python, and its kernels will be slow\n6.0\n")


def test_a_module_in_place_follows_the_files_beside_it(python, project, tmp_path):
    root = project('scale = "float"', KERNELS.format(2), 'isa = "baseline"', helpers=HELPERS.format(1))
    python("-m", "kernelbuild", "build", "--inplace", root)
    copy, alone = shutil.copytree(root, tmp_path / "copy"), shutil.copytree(root / "src", tmp_path / "alone")
    (helpers := copy / "src/pkg/helpers.py").write_text(HELPERS.format(4))
    assert python("-c", CALL, cwd=root / "src") == python("-c", CALL, cwd=alone) == "4.0\n"

    together = f"import subprocess as s, sys; c = [s.Popen([sys.executable, '-c', {CALL!r}]) for _ in 'ab']"
    said = python("-c", together + "; sys.exit(max(one.wait() for one in c))", cwd=copy / "src")
    assert said == f"kernelbuild: rebuilding pkg._fast, because {helpers} has changed\n10.0\n10.0\n"
    assert (copy / "src/pkg/_fast/.gitignore").is_file()
    moved = copy.rename(tmp_path / "moved")
    assert python("-c", CALL, cwd=moved / "src") == "10.0\n"


@pytest.mark.parametrize("mode", ["strict", pytest.param("lenient", marks=pytest.mark.slow)])
def test_an_editable_install_through_setuptools_follows_too(python, project, tmp_path, mode):
    root = project('scale = "float"', KERNELS.format(2), 'isa = "baseline"', helpers=HELPERS.format(1))
    (root / "setup.py").write_text(SETUP)
    # What this leaves in the source tree must not be taken for a package of the project's.
    python("-m", "kernelbuild", "build", "--inplace", root)
    python(
        "-c", f"import setuptools.build_meta as m; m.build_editable('dist', {{'editable_mode': {mode!r}}})", cwd=root
    )
    shutil.unpack_archive(*root.glob("dist/*.whl"), tmp_path / "site", "zip")
    assert not [path for path in root.glob("build/*/pkg/_fast/*") if path.is_symlink()]
    call = f"import site; site.addsitedir('site'); {CALL}"
    assert python("-c", call, cwd=tmp_path) == "4.0\n"
    (root / "src/pkg/helpers.py").write_text(HELPERS.format(4))
    assert python("-c", call, cwd=tmp_path).endswith("helpers.py has changed\n10.0\n")
