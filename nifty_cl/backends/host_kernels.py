"""Machine code for the host, from LLVM's text format, with a cache on disk."""

import functools
import hashlib
import itertools
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..base.locks import fork_safe_lock
from ..base.log import logger

_MOST_FILES = 20_000
_DIGEST = 32
_linking = fork_safe_lock()
_library_numbers = itertools.count()


def cache_directory() -> Path:
    """``NIFTY_CL_CACHE``, or ``nifty_cl`` in the user's cache directory."""
    if chosen := os.environ.get("NIFTY_CL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nifty_cl")


@functools.cache
def _toolchain() -> tuple[Any, Any, Any, str]:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="small")
    identity = f"{llvm.llvm_version_info} {machine.triple} {cpu} {features}"
    return llvm, machine, llvm.create_lljit_compiler(), identity


def _compiled(source: str) -> bytes:
    llvm, machine, _, _ = _toolchain()
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization, options.loop_unrolling = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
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
def load(source: str) -> Any:
    """Return a library whose ``["kernel"]`` is an address, valid as long as the library lives."""
    with _linking:
        llvm, _, jit, identity = _toolchain()
        name = hashlib.sha256(f"{identity}\n{source}".encode()).hexdigest()
        path = cache_directory() / f"{name}.kernel"
        if (code := _read(path)) is None:
            _write(path, code := _compiled(source))
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        return builder.export_symbol("kernel").link(jit, f"kernel{next(_library_numbers)}")
