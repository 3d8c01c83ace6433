"""Run CuPy on the CPU. This file holds the public counters and the import hooks."""

import contextlib
import importlib
import os
import sys
import types
from importlib.machinery import PathFinder

counters = types.SimpleNamespace(
    h2d_copies=0,
    h2d_bytes=0,
    d2h_copies=0,
    d2h_bytes=0,
    d2d_copies=0,
    d2d_bytes=0,
    launches=0,
    library_calls=0,
    graph_launches=0,
    host_calls=0,
    syncs=0,
)


@contextlib.contextmanager
def count():
    """Yield a namespace that holds, once the block is left, what the block added to `counters`."""
    if not any(isinstance(finder, _Hooks) for finder in sys.meta_path):
        raise RuntimeError("cuda_on_cpu counts only in a process started by test/cuda_on_cpu/run")
    before, added = dict(vars(counters)), types.SimpleNamespace()
    try:
        yield added
    finally:
        vars(added).update({name: value - before[name] for name, value in vars(counters).items()})


# Module name -> the function here that receives the module right after its execution.
_PATCHES = {
    "cupy_backends.cuda.api.driver": "api:patch_driver",
    "cupy_backends.cuda.api.runtime": "api:patch_runtime",
    "cupy_backends.cuda.libs": "libs:attach_vendor_modules",
    "cupy.cuda.compiler": "kernels:patch_compiler",
    "cupy.cuda.cub": "libs:refuse_cub",
    "cupy.cuda.thrust": "libs.sorting:patch_thrust",
    "cupy.cuda": "libs:attach_cufft",
    "cupy.random": "libs.rand:patch_generators",
    "cupy": "api:set_allocator",
    "pyvkfft.base": "libs.vkfft:patch_loader",
    "pyvkfft.cuda": "libs.vkfft:add_checks",
}


class _Hooks:
    def find_spec(self, name, path=None, target=None):
        spec = PathFinder.find_spec(name, path) if name in _PATCHES else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            where, function = _PATCHES[name].split(":")
            getattr(importlib.import_module(f"{__name__}.{where}"), function)(module)

        spec.loader.exec_module = execute_and_patch
        return spec


def install():
    """Arrange for CuPy to be patched when it is imported; nothing heavy happens before that."""
    if "cupy_backends" in sys.modules:
        raise RuntimeError("cuda_on_cpu must be installed before CuPy is imported")
    os.environ["CUPY_ACCELERATORS"] = ""
    sys.meta_path.insert(0, _Hooks())
