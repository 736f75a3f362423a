"""Build lattice/ into a wheel, and time its kernels beside pystencils with OpenMP and vectors: the same equations."""

import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pystencils as ps

PROJECT = Path(__file__).parent / "lattice"
sys.path.insert(0, str(PROJECT))

from equations import DIRECTIONS, OPPOSITE, diffuse, stream_and_collide  # noqa: E402

LATTICE, GRID, ROUNDS = (128, 128, 128), (256, 256, 256), 7


def from_wheel(directory):
    subprocess.run([sys.executable, "-m", "kernelbuild", "build", PROJECT, "--wheel-dir", directory], check=True)
    zipfile.ZipFile(next(Path(directory).glob("*.whl"))).extractall(directory)
    sys.path.insert(0, directory)
    from lattice import _fast

    return _fast


def peers(steps):
    """pystencils with plain stores, and with non-temporal ones, which need aligned arrays."""
    for streaming in (False, True):
        config = ps.CreateKernelConfig(target=ps.Target.CurrentCPU)
        config.cpu.openmp.enable = config.cpu.vectorize.enable = config.cpu.vectorize.assume_inner_stride_one = True
        config.cpu.vectorize.assume_aligned = config.cpu.vectorize.use_nontemporal_stores = streaming
        yield ps.create_kernel([ps.Assignment(*step) for step in steps], config).compile()


def peer_walls(src):
    """Its sparse kernels cannot look directions up, so each link lists the offsets and indices too."""
    columns = ("x", "y", "z", "way", "back", "cx", "cy", "cz")
    dtype = np.dtype([(name, np.int32) for name in columns], align=True)
    links = ps.Field.create_generic("links", 1, dtype, field_type=ps.FieldType.INDEXED)
    named = {name: ps.TypedSymbol(name, "int32") for name in columns[3:]}
    steps = [ps.Assignment(symbol, links[0](name)) for name, symbol in named.items()]
    steps.append(ps.Assignment(src[named["cx"], named["cy"], named["cz"]](named["back"]), src(named["way"])))
    config = ps.CreateKernelConfig(index_field=links, index_dtype="int32", skip_independence_check=True)
    config.cpu.openmp.enable = True
    return ps.create_kernel(steps, config).compile(), dtype


def box_links():
    """From each fluid cell into the ghost layer, in the order of memory."""
    cells = np.argwhere(np.pad(np.zeros([n - 2 for n in LATTICE[::-1]]), 1, constant_values=1))[:, ::-1] + 1
    found = [cells[((cells + c < 1) | (cells + c > LATTICE)).any(axis=1)] for c in DIRECTIONS]
    return np.concatenate([np.column_stack([part, np.full(len(part), q)]) for q, part in enumerate(found)]).astype(
        np.int32
    )


def field(shape, index_shape=(), layout="c"):
    """Padded, as pystencils would have it, so that the first cell after the ghost layer starts a cache line."""
    array = ps.field.create_numpy_array_with_layout(
        (*(n + 2 for n in shape), *index_shape),
        tuple(range(3 + len(index_shape)))[:: -1 if layout == "f" else 1],
        alignment=64,
        byte_offset=8,
    )
    array[...] = np.random.default_rng(0).uniform(0.04, 0.06, array.shape)
    return array


def compare(title, calls, output):
    results = []
    for label, call in calls.items():
        call()
        results.append(output.copy())
        error = np.abs(results[-1] - results[0]).max()
        assert error < 1e-14, f"{label} differs by {error}"
    times = {label: [] for label in calls}
    for _ in range(ROUNDS):
        for label, call in calls.items():
            started = [time.perf_counter()]
            for _ in range(4):
                call()
                started.append(time.perf_counter())
            times[label].append(min(np.diff(started)))
    ours, *others = medians = [statistics.median(found) for found in times.values()]
    cells = ", ".join(f"{label} {seconds * 1e3:.1f} ms" for label, seconds in zip(calls, medians, strict=True))
    print(f"{title}: {cells}; {min(others) / ours:.2f} times as fast as the better of those")


def main(directory):
    ours, labels = from_wheel(directory), ("pystencils", "with non-temporal stores")
    src, dst, links = field(LATTICE, (19,), "f"), field(LATTICE, (19,), "f"), box_links()
    symbolic = ps.fields("src(19), dst(19): double[3D]", layout="fzyx")
    walls, dtype = peer_walls(symbolic[0])
    wide = np.column_stack([links, np.take(OPPOSITE, links[:, 3]), np.take(DIRECTIONS, links[:, 3], axis=0)])
    wide = wide.astype(np.int32).view(dtype)[:, 0]
    calls = {"kernelbuild": lambda: (ours.walls(links=links, src=src), ours.step(src=src, dst=dst, omega=1.6))}
    for label, step in zip(labels, peers(stream_and_collide(*symbolic)), strict=True):
        calls[label] = lambda step=step: (walls(links=wide, src=src), step(src=src, dst=dst, omega=1.6))
    compare("D3Q19 with walls", calls, dst)
    old, new = field(GRID), field(GRID)
    kernels = ours.heat, *peers(diffuse(*ps.fields("old, new: double[3D]")))
    calls = {
        label: lambda kernel=kernel: kernel(old=old, new=new, alpha=0.1)
        for label, kernel in zip(("kernelbuild", *labels), kernels, strict=True)
    }
    compare("7-point stencil", calls, new)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
