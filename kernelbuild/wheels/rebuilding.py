"""Native kernels that follow their sources: the `__init__.py` of a module in place, or in an editable install.

It imports NumPy and the standard library alone, since kernelbuild may not be there.
"""


def _why_unfit(features: list[str], limit: str) -> str | None:
    """Why a module that was built for one processor, under this value of KERNELBUILD_ISA, will not do here."""
    import os
    from importlib import import_module

    present = import_module("numpy._core._multiarray_umath").__cpu_features__

    if os.environ.get("KERNELBUILD_ISA", "") != limit:
        return "KERNELBUILD_ISA has changed"
    # The few features that NumPy does not list come with one that it does.
    return next((f"this processor lacks {name}" for name in features if not present.get(name.upper(), True)), None)


def _why_stale(directory: str, root: str) -> str | None:
    """Why the module in a directory must be built again, if it must."""
    import hashlib
    import json
    from pathlib import Path

    def digest(path: Path) -> str | None:
        try:
            return hashlib.sha256(path.read_bytes()).hexdigest()
        except OSError:
            return None

    try:
        built_from = json.loads(Path(directory, "_inputs.json").read_bytes())
        processor = json.loads(Path(directory, "_editable.json").read_bytes()).get("processor")
    except (OSError, ValueError):
        return "its last build did not finish"
    if processor and (reason := _why_unfit(**processor)):
        return reason
    changed = (Path(root, name) for name, known in built_from.items() if digest(Path(root, name)) != known)
    return next((f"{path} has changed" for path in changed), None)


def _load() -> None:
    import importlib.util
    import json
    import os
    import sys
    from pathlib import Path
    from types import ModuleType

    here = Path(__file__).parent
    settings = json.loads((here / "_editable.json").read_bytes())
    root = (here.resolve() / settings["root"]).resolve()

    def rebuild(reason: str) -> None:
        import subprocess
        import tempfile

        stale = f"{__name__} is stale, because {reason}"
        if not getattr(importlib.util.find_spec("kernelbuild"), "origin", None):
            raise ImportError(
                f"{stale}\nhelp: install kernelbuild in this environment, and it will be rebuilt on import; or build "
                f"{root} again, as with `pip install --editable`; or set KERNELBUILD_DISABLE=1",
                name=__name__,
            )
        command = [sys.executable, "-P", "-m", "kernelbuild", "generate", str(root), "--editable", "--if-stale"]
        command += [f"--link={__name__}", f"--output={here}", *settings["toolchain"]]
        command += ["--this-processor"] if settings["processor"] else []
        environment = {**os.environ, "KERNELBUILD_REBUILDING": "1", "PYTHONIOENCODING": "utf-8"}
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
            with subprocess.Popen(
                command, env=environment, stdout=subprocess.PIPE, stderr=errors, encoding="utf-8", errors="replace"
            ) as child:
                shown = False
                for line in child.stdout or ():
                    if line.startswith("kernelbuild: "):
                        shown = line.split()[1] in ("rebuilding", "warning:", "notice:")
                    if shown:
                        print(line, end="", file=sys.stderr, flush=True)
            if child.returncode:
                errors.seek(0)
                raise ImportError(f"{stale}, and cannot be rebuilt\n{errors.read().rstrip()}", name=__name__)
        importlib.invalidate_caches()

    def use_plain_functions() -> None:
        if settings["source_module"]:
            sys.path += [base for base in [str(root / settings["source_root"])] if base not in sys.path]
            source = importlib.import_module(settings["source_module"])
        else:
            source, path = ModuleType("kernels"), root / settings["source"]
            exec(compile(path.read_bytes(), path, "exec"), vars(source))

        # The source may be half imported, if it imports this module.
        def find(name: str) -> object:
            if name.startswith("__") or not hasattr(source, name):
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
            return getattr(source, name)

        shared = {"__getattr__": find, "__all__": settings["kernels"], "__kind__": "python"}
        globals().update(shared)
        for target in settings["targets"]:
            globals()[target] = sys.modules[f"{__name__}.{target}"] = module = ModuleType(f"{__name__}.{target}")
            vars(module).update(shared)

    # A package that was built in place and then copied out of its project has nothing to follow.
    if Path(settings["root"]).is_absolute() or (root / "pyproject.toml").is_file():
        if os.environ.get("KERNELBUILD_DISABLE", "0") not in ("", "0"):
            return use_plain_functions()
        # A generator may import the package that is being rebuilt.
        if not os.environ.get("KERNELBUILD_REBUILDING") and (reason := _why_stale(str(here), str(root))):
            rebuild(reason)
    # Not imported, because cached bytecode goes by dates.
    exec(compile((here / "_exports.py").read_bytes(), here / "_exports.py", "exec"), globals())


if __name__ != "kernelbuild.wheels.rebuilding":
    _load()
