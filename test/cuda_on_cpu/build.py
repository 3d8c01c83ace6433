"""Calls to g++ and the on-disk cache of their products."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

NATIVE = Path(__file__).resolve().parent / "native"
CXX = os.environ.get("CUDA_ON_CPU_CXX", "g++")


class CompilerError(Exception):
    pass


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def gxx(*args, source=None):
    """Run the compiler, on `source` if given, and return what it printed."""
    stdin = ["-x", "c++", "-", "-x", "none"] if source is not None else []
    done = subprocess.run(
        [CXX, "-pipe", *stdin, *map(str, args)], input=source, capture_output=True, text=True
    )
    if done.returncode:
        raise CompilerError(done.stderr)
    return done.stdout


with open("/proc/cpuinfo") as _info:
    HAS_FMA = " fma " in _info.read()

# A new compiler, or a change to native/ or to how it is compiled, starts a new cache.
CACHE = (
    Path(os.environ.get("CUDA_ON_CPU_CACHE") or Path.home() / ".cache" / "cuda_on_cpu").resolve()
    / digest(
        gxx("--version"),
        HAS_FMA,
        [p.read_bytes() for p in [*sorted(NATIVE.iterdir()), NATIVE.with_name("kernels.py")]],
    )[:12]
)


def cached(name, make):
    """Return CACHE/name, after make(path) if it is missing. Safe among concurrent processes."""
    path = CACHE / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            make(Path(scratch, "product"))
            os.replace(Path(scratch, "product"), path)
    return path


def library(name, source):
    """Build one of the emulator's own shared libraries."""
    name = f"{name}-{digest(source)}.so"
    return cached(
        name,
        lambda out: gxx(
            "-std=c++17",
            "-O2",
            "-fPIC",
            "-shared",
            "-fcf-protection=none",
            f"-I{NATIVE}",
            f"-Wl,-soname,{name}",
            "-o",
            out,
            "-ldl",
            source=source,
        ),
    )
