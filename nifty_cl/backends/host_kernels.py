"""Machine code for the host, from LLVM's text format, with a cache on disk."""

import functools
import hashlib
import itertools
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from ..base.locks import fork_safe_lock
from ..base.log import logger
from ..base.signals import deferred_signals

_MOST_FILES = 20_000
_DIGEST = 32
_linking = fork_safe_lock()
_library_numbers = itertools.count()


class Library(Protocol):
    def __getitem__(self, name: str) -> int:
        """The address of the function ``kernel``, valid as long as the library lives."""


def cache_directory() -> Path:
    """``NIFTY_CL_CACHE``, or ``nifty_cl`` in the user's cache directory."""
    if chosen := os.environ.get("NIFTY_CL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nifty_cl")


def _linkage(platform: str) -> tuple[bool, str]:
    """Whether to link with LLVM's JITLink, and the code model.

    Code of the small model reaches its constants only within 2 GiB. JITLink keeps the two in one
    block; the older linker, which Windows needs, may put them on either side of a large array.
    """
    return (False, "large") if platform == "win32" else (True, "small")


@functools.cache
def _toolchain() -> tuple[Any, Any, Any, str]:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    jit_link, model = _linkage(sys.platform)
    machine = target.create_target_machine(cpu, features, opt=2, reloc="pic", codemodel=model)
    identity = f"{llvm.llvm_version_info} {machine.triple} {cpu} {features} {jit_link} {model}"
    return llvm, machine, llvm.create_lljit_compiler(use_jit_link=jit_link), identity


def _compiled(source: str) -> bytes:
    llvm, machine, _, _ = _toolchain()
    # Ctrl-C's traceback keeps this frame, and the collector would free the context first.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization, options.loop_unrolling = True, False
        builder = llvm.create_pass_builder(machine, options)
        passes = builder.getModulePassManager()
        passes.run(module, builder)
        # llvmlite never frees a pass manager: another base class's empty method hides this one.
        llvm.NewPassManager._dispose(passes)
        passes.detach()
        return bytes(machine.emit_object(module))


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST] == _checksum(path, stored[_DIGEST:]):
            return stored[_DIGEST:]
    return None


@functools.cache
def _trim(directory: Path) -> None:
    files = list(directory.glob("*.kernel"))
    if len(files) > _MOST_FILES:
        for path in sorted(files, key=os.path.getmtime)[: len(files) // 2]:
            path.unlink(missing_ok=True)


def _write(path: Path, code: bytes) -> None:
    """Other processes see the whole file or none of it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        _trim(path.parent)
        handle, temporary = tempfile.mkstemp(".part", dir=path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_checksum(path, code) + code)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)
    except OSError as error:
        logger.debug(f"A kernel is not cached: {error}")


@functools.lru_cache(maxsize=2048)
def load(source: str) -> Library:
    """Compile a module, or take it from the cache, and link it."""
    # Ctrl-C could leave llvmlite's own lock held, or get lost in one of its destructors.
    with _linking, deferred_signals():
        llvm, _, jit, identity = _toolchain()
        name = hashlib.sha256(f"{identity}\n{source}".encode()).hexdigest()
        path = cache_directory() / f"{name}.kernel"
        if (code := _read(path)) is None:
            _write(path, code := _compiled(source))
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        return builder.export_symbol("kernel").link(jit, f"kernel{next(_library_numbers)}")
