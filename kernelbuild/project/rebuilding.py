"""Native kernels that follow their sources. This text is the `__init__.py` of a module in an editable install.

It imports nothing from kernelbuild, which may not be there.
"""


def _load() -> None:
    import contextlib
    import hashlib
    import importlib.util
    import json
    import os
    import subprocess
    import sys
    from pathlib import Path
    from types import ModuleType

    here = Path(__file__).parent
    settings = json.loads((here / "_editable.json").read_bytes())

    def digest(path: str) -> str | None:
        try:
            return hashlib.sha256(Path(path).read_bytes()).hexdigest()
        except OSError:
            return None

    def staleness() -> str | None:
        try:
            built_from = json.loads((here / "_inputs.json").read_bytes())
        except (OSError, ValueError):
            return "its last build did not finish"
        return next((f"{path} has changed" for path, known in built_from.items() if digest(path) != known), None)

    def rebuild(reason: str) -> None:
        stale = f"{__name__} is stale, because {reason}"
        if not getattr(importlib.util.find_spec("kernelbuild"), "origin", None):
            raise ImportError(
                f"{stale}\nhelp: install kernelbuild in this environment, and it will be rebuilt on import; or run "
                f"`pip install --editable .` in {settings['root']} again; or set KERNELBUILD_DISABLE=1",
                name=__name__,
            )
        print(f"kernelbuild: rebuilding {__name__}, because {reason}", file=sys.stderr, flush=True)
        command = [sys.executable, "-P", "-m", "kernelbuild", "generate", settings["root"], "--editable"]
        command += [f"--link={__name__}", f"--output={here}", *settings["toolchain"]]
        environment = {**os.environ, "KERNELBUILD_REBUILDING": "1", "PYTHONIOENCODING": "utf-8"}
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", errors="replace")
        if done.returncode:
            raise ImportError(f"{stale}, and cannot be rebuilt\n{done.stderr.rstrip()}", name=__name__)
        for said in done.stdout.split("kernelbuild: "):
            if said.startswith(("warning:", "notice:")):
                print(f"kernelbuild: {said}", end="", file=sys.stderr, flush=True)
        importlib.invalidate_caches()

    def lock(held: contextlib.ExitStack) -> None:
        if sys.platform == "win32":
            import errno
            import msvcrt
            import tempfile

            name = hashlib.sha256(os.fsencode(here.resolve())).hexdigest()[:32]
            path = Path(tempfile.gettempdir(), f"kernelbuild-{name}.lock")
            held.callback(os.close, file := os.open(path, os.O_RDWR | os.O_CREAT))
            while True:
                try:
                    msvcrt.locking(file, msvcrt.LK_LOCK, 1)
                    held.callback(msvcrt.locking, file, msvcrt.LK_UNLCK, 1)
                    return
                except OSError as error:
                    # It gives up after ten seconds.
                    if error.errno != errno.EDEADLOCK:
                        raise
        else:
            import fcntl

            held.callback(os.close, file := os.open(here, os.O_RDONLY))
            fcntl.flock(file, fcntl.LOCK_EX)

    def use_plain_functions() -> None:
        if settings["source_module"]:
            sys.path += [root for root in [settings["source_root"]] if root not in sys.path]
            source = importlib.import_module(settings["source_module"])
        else:
            source = ModuleType("kernels")
            exec(compile(Path(settings["source"]).read_bytes(), settings["source"], "exec"), vars(source))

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

    if os.environ.get("KERNELBUILD_DISABLE", "0") not in ("", "0"):
        return use_plain_functions()
    # A generator may import the package that is being rebuilt.
    if not os.environ.get("KERNELBUILD_REBUILDING") and staleness():
        with contextlib.ExitStack() as held:
            # Processes that start together wait for one rebuild, where the system has locks.
            with contextlib.suppress(ImportError, OSError):
                lock(held)
            if reason := staleness():
                rebuild(reason)
    # Not imported, because cached bytecode goes by dates.
    exec(compile((here / "_exports.py").read_bytes(), here / "_exports.py", "exec"), globals())


if __name__ != "kernelbuild.project.rebuilding":
    _load()
