"""Linking and freeing the host's machine code."""

import ctypes
import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from llvmlite import binding as llvm

import nifty_cl as ift
from nifty_cl.backends import host_kernels
from nifty_cl.backends.protocol import Transform
from nifty_cl.base import threads
from nifty_cl.compiler import fft_plans, machines

FAR_APART = """
import mmap, numpy as np, nifty_cl as ift
def smooth(n):
    grid = ift.RGSpace((n, 128))
    op = ift.HarmonicSmoothingOperator(grid, 0.01).tanh()
    ift.extra.assert_allclose(ift.compile(op)(x := ift.from_random(grid)), op(x), atol=1e-12)
smooth(64)
kept = []
for pages, n in enumerate([72, 80, 84, 90, 96, 98], 1):
    kept += [mmap.mmap(-1, 4096) for _ in range(4000)]  # These fill the gaps in the address space.
    gap = mmap.mmap(-1, 4096 * pages)
    kept.append(mmap.mmap(-1, 3 << 30, prot=0))
    gap.close()  # Part of the next kernel fits above the array, and the rest goes below.
    smooth(n)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on how Linux places memory")
def test_kernels_load_on_either_side_of_a_large_array():
    done = subprocess.run([sys.executable, "-c", FAR_APART], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_linkage_of_windows_works_and_has_its_own_cache_entries(monkeypatch, tmp_path):
    monkeypatch.setenv("NIFTY_CL_CACHE", str(tmp_path))
    source = "define double @kernel() {\n ret double 2.5\n}"
    for linkage in [*map(host_kernels._linkage, ("linux", "win32"))]:
        with monkeypatch.context() as patch:
            patch.setattr(host_kernels, "_linkage", lambda _, own=linkage: own)
            toolchain = host_kernels._toolchain.__wrapped__()
            patch.setattr(host_kernels, "_toolchain", lambda own=toolchain: own)
            library = host_kernels.load.__wrapped__(source)
            assert ctypes.CFUNCTYPE(ctypes.c_double)(library["kernel"])() == 2.5
            library.close()
    assert len(list(tmp_path.iterdir())) == 2


def test_each_pass_manager_is_freed_once(monkeypatch):
    freed, dispose = [], llvm.NewPassManager._dispose
    monkeypatch.setattr(llvm.NewPassManager, "_dispose", lambda p: freed.append(dispose(p)))
    host_kernels._compiled("define void @kernel() {\n ret void\n}")
    assert len(freed) == 1


def test_a_module_is_freed_before_its_context_even_if_a_traceback_keeps_both(monkeypatch):
    def interrupt(passes, module, builder):
        raise KeyboardInterrupt

    freed = []
    for kind in (llvm.ModuleRef, llvm.ContextRef):

        def dispose(self, original=kind._dispose):
            freed.append(type(self))
            original(self)

        monkeypatch.setattr(kind, "_dispose", dispose)
    monkeypatch.setattr(llvm.NewPassManager, "run", interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:
        host_kernels._compiled("define void @kernel() {\n ret void\n}")
    assert kept.tb and freed == [llvm.ModuleRef, llvm.ContextRef]


def test_a_program_keeps_the_code_that_no_cache_holds(monkeypatch):
    """Threads that link the same code at once each get a library, and a cache keeps only one."""
    libraries, load = [], host_kernels.load.__wrapped__

    def uncached(source):
        libraries.append(weakref.ref(library := load(source)))
        return library

    monkeypatch.setattr(host_kernels, "load", uncached)
    for name in ("_launcher", "_host_library"):
        monkeypatch.setattr(machines, name, getattr(machines, name).__wrapped__)
    op = ift.compile(ift.ScalingOperator(ift.RGSpace(601), 3.0))
    op(ift.full(op.domain, 1.0))
    gc.collect()
    assert libraries and all(library() is not None for library in libraries)


def test_a_transform_holds_its_arrays_while_threads_work_on_them(monkeypatch):
    """After a second Ctrl-C, its caller may be gone."""
    monkeypatch.setattr(threads, "_chosen", 2)
    source = np.ones((512, 512), complex)
    transform = fft_plans.generated_transform(
        Transform("forward", (0, 1)), (512, 512), source.dtype
    )
    tasks = []
    monkeypatch.setattr(
        fft_plans, "parallel_map", lambda task, parts: tasks.append((task, [*parts]))
    )
    transform(source, np.empty_like(source), False)
    del source
    for task, parts in tasks:
        assert [type(array) for array in task.args] == [np.ndarray] * 2
        worker = threading.Thread(target=lambda task=task, parts=parts: [*map(task, parts)])
        worker.start()
        worker.join()
    assert task.args[1][0, 0] == 512**2


@pytest.mark.parametrize("wanted", [True, False])
def test_the_allocator_is_tuned_only_if_allowed(wanted, monkeypatch):
    calls = []
    monkeypatch.setattr(machines, "encourage_reuse", lambda: calls.append(True))
    op = ift.compile(ift.ScalingOperator(ift.RGSpace(600), 2.0))
    with ift.config.override(tune_allocator=wanted):
        op(ift.full(op.domain, 1.0))
    assert bool(calls) == wanted
