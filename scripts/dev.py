"""Set up .venv in this checkout, and do one job in it. Needs only Python 3.11 or later and a C compiler.

example      build and install example_project, and print its speed-up over NumPy
test         run the tests; further arguments go to pytest, such as `-m slow` for the cases that are left out
shipping     run the slow tests of building and publishing, which download more tools and Pythons
lint         check style, types and the direction of imports
benchmark    run benchmarks/run.py; further arguments go to it
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


def run(program, *arguments):
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ.get('PATH', '')}"}
    if status := subprocess.call([BIN / program, *arguments], cwd=ROOT, env=environment):
        sys.exit(status)


def python(*arguments):
    run("python", *arguments)


def set_up(extra):
    if not list(BIN.glob("pip*")) and subprocess.call([sys.executable, "-m", "venv", VENV]):
        sys.exit("error: cannot make a virtual environment\nhelp: on Debian and Ubuntu, `apt install python3-venv`")
    print(f"Installing .[{extra}] in {VENV}", flush=True)
    python("-m", "pip", "install", "--quiet", "--editable", f".[{extra}]")
    # An editable install has no bytecode, so under PYTHONDONTWRITEBYTECODE each process would compile it anew.
    python("-m", "compileall", "-q", "kernelbuild")


def example(arguments):
    set_up("cmake")
    # The example's `requires` holds a placeholder for the path of this checkout.
    python("-m", "pip", "install", "--verbose", "--no-build-isolation", "--no-deps", "./example_project")
    python("example_project/speedup.py", *arguments)


def test(arguments):
    set_up("test")
    python("-m", "pip", "install", "--quiet", "./example_plugin")
    python("-m", "pytest", "--numprocesses=auto", *arguments)


def shipping(arguments):
    set_up("test,shipping")
    python("-m", "pytest", "-m", "shipping", "-rs", "tests/wheels", *arguments)


def lint(arguments):
    set_up("lint")
    python("-m", "ruff", "check", *arguments)
    python("-m", "ruff", "format", "--check", *arguments)
    python("-m", "mypy")
    run("lint-imports")


def benchmark(arguments):
    set_up("bench")
    python("benchmarks/run.py", *arguments)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (example, test, shipping, lint, benchmark)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"error: kernelbuild needs Python 3.11 or later, and this is {sys.version.split()[0]}")
    jobs[sys.argv[1]](sys.argv[2:])
