"""Turn CUDA C++ into host libraries, load them, and launch their kernels."""

import ctypes
import functools
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from . import build, counters, device

SHARED_DEFAULT, SHARED_LIMIT = 48 << 10, 227 << 10
REVERSE = os.environ.get("CUDA_ON_CPU_REVERSE", "0") == "1"
NVRTC = os.environ.get("CUDA_ON_CPU_NVRTC", "auto")
modules, functions = {}, {}

_FLAGS = [
    "-O1",
    "-fPIC",
    "-w",
    "-fpermissive",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fno-gnu-unique",
    "-fno-semantic-interposition",
    "-fmax-errors=5",
    "-fno-asynchronous-unwind-tables",
    "-fno-stack-protector",
    "-fcf-protection=none",
    "-U_FORTIFY_SOURCE",
    *(["-mfma", "-fexpensive-optimizations"] if build.HAS_FMA else []),
]  # fuse a*b+c as a GPU does
# How the source of every elementwise and reduction kernel begins.
_CUPY_PREFIX = "".join(
    f"#include <cupy/{name}>\n"
    for name in ["complex.cuh", "carray.cuh", "atomics.cuh", "math_constants.h"]
)
# Toolkit headers that need only a line or two here.
_HEADERS = {
    **dict.fromkeys(
        ["cuda_runtime.h", "cuda.h", "vector_types.h", "device_launch_parameters.h"], ""
    ),
    **{
        f"cuda/std/{name}": f"#include <{name}>"
        for name in [
            "array",
            "cfloat",
            "climits",
            "cmath",
            "cstddef",
            "cstdint",
            "limits",
            "tuple",
            "type_traits",
            "utility",
        ]
    },
    **{
        name: f'#error "cuda_on_cpu lacks {name}"'
        for name in ["cooperative_groups.h", "cuda_bf16.h", "mma.h"]
    },
    "cuda_fp16.h": '#include "half.h"',
    "stdint.h": "#include_next <stdint.h>\ntypedef long int64_t;",
    "thrust/detail/config/namespace.h": (
        "#define THRUST_NAMESPACE_BEGIN namespace thrust {\n#define THRUST_NAMESPACE_END }"
    ),
}
_EXTERN_SHARED = re.compile(
    r"(?:extern\s+(volatile\s+)?__shared__|__shared__\s+extern)\s+([^;\[]+?)(\w+)\s*\[\s*\]([^;]*);"
)


# ---- Compilation ----


def _cupy_headers():
    return Path(sys.modules["cupy"].__file__).parent / "_core" / "include"


@functools.cache
def _base_flags(generated):
    """Flags for CuPy's generated kernels or for raw ones, each with its precompiled header."""
    own = {path.name: path.read_text() for path in build.NATIVE.glob("*.h")}
    for name, text in (_HEADERS | own).items():
        build.cached(f"include/{name}", lambda out, text=text: out.write_text(text + "\n"))
    flags = ["-std=c++17", *_FLAGS, f"-I{build.CACHE}/include", f"-I{_cupy_headers()}"]
    text = '#include "language.h"\n' + _CUPY_PREFIX * generated
    name = f"prelude-{build.digest(text, flags, _cupy_key())}.h"  # valid for these paths only
    header = build.cached(name, lambda out: out.write_text(text))
    build.cached(
        name + ".gch", lambda out: build.gxx(*flags, "-x", "c++-header", header, "-o", out)
    )
    return [*flags, "-include", header]


def _cupy_key():
    return sys.modules["cupy._core.core"].CUPY_CACHE_KEY


def _host_options(options):
    """The compiler options that matter to g++. CuPy's own header folders are left out."""
    kept = []
    for option in re.sub(r"(^|\0)(-[DUI]|--?std)[\0 =]+", r"\1\2", "\0".join(options)).split("\0"):
        option = re.sub(
            "^--define-macro[= ]", "-D", re.sub("^--include-path[= ]", "-I", option.strip())
        )
        if option.startswith(("-D", "-U", "-I")) and not option.startswith(f"-I{_cupy_headers()}"):
            kept.append(option)
        elif re.fullmatch(r"--?std=?c\+\+2\d", option):
            kept.append("-std=c++20")
        elif re.fullmatch("--?fmad=false", option):
            kept.append("-ffp-contract=off")
    return kept


def _user_headers(source, options):
    """The text of headers reached through the user's folders, which belongs in the cache key."""
    folders = [
        Path(o[2:])
        for o in options
        if o.startswith("-I") and not Path(o[2:], "cuda_runtime.h").exists()
    ]
    found, todo = {}, [(source, [])]
    while todo:
        text, beside = todo.pop()
        for name in re.findall(r'#\s*include\s*["<]([^">]+)', text):
            for path in {
                (folder / name).resolve() for folder in [*beside, *folders, Path()]
            } - found.keys():
                if path.is_file():
                    found[path] = path.read_text(errors="replace")
                    todo.append((found[path], [path.parent]))
    return sorted(found.values())


def _translate(source):
    """Rewrite the few constructs that macros cannot express."""

    def pointer(match):
        kind = re.sub(r"(__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)", "", match[2])
        declaration = f"{match[1] or ''}{kind} (*const {match[3]}){match[4]}"
        return f"{declaration} = (decltype({match[3]}))coc_dynamic_shared;"

    source = _EXTERN_SHARED.sub(pointer, source)
    source = re.sub(r"\b__noinline__\b", "", source)
    # The special function library has a plain C++ mode, which suffices for real arguments.
    return re.sub(r"#include <cupy/xsf/", "#undef __CUDACC__\n#include <cupy/xsf/", source)


def _build(out, source, options, expressions, generated):
    flags = [*_base_flags(generated), *options]
    source = _translate(source.removeprefix(_CUPY_PREFIX) if generated else source) + "\n"
    names = re.findall(r'^\s*extern "C" __global__ void (\w+)\(', source, re.M)
    if generated and len(names) == source.count("__global__") == 1:
        flags.append("-fwhole-program")
    else:  # let the compiler say which kernels have unmangled names
        assembly = build.gxx(*flags, "-S", "-o", "-", source=source)
        parts = re.findall(
            r"\.section\s+coc_kernels\b(.*?)(?=\n\s*\.(?:section|text)\b|\Z)", assembly, re.S
        )
        names = re.findall(r"\.type\s+(?!_Z)(\w+), @function", "".join(parts))
    source += "".join(f"COC_ENTRY({name}, &{name})\n" for name in names)
    source += "".join(f"COC_ENTRY(expression{i}, {text})\n" for i, text in enumerate(expressions))
    build.gxx(
        *flags, "-shared", "-s", "-Wl,-Bsymbolic,-z,defs", "-o", out, device.EXECUTOR, source=source
    )


@functools.cache
def _nvrtc_version():
    if NVRTC == "off":
        return None
    try:
        return sys.modules["cupy.cuda"].nvrtc.getVersion()
    except Exception:
        if NVRTC != "auto":
            raise


def _compile(
    source,
    options,
    arch,
    extra_source=None,
    backend="nvrtc",
    enable_cooperative_groups=False,
    name_expressions=None,
    log_stream=None,
    cache_in_memory=False,
    jitify=False,
    to_ltoir=False,
):
    """Stands in for cupy.cuda.compiler._compile_with_cache_cuda."""
    cuda = sys.modules["cupy.cuda"]
    if to_ltoir:
        device.refusal("compilation to LTO IR")()
    expressions, host_options = list(name_expressions or ()), _host_options(options)
    generated = source.startswith(_CUPY_PREFIX) and not any(
        o[:2] in ("-D", "-U") for o in host_options
    )
    key = build.digest(
        source,
        [o for o in host_options if o[:2] != "-I"],
        expressions,
        _cupy_key(),
        _user_headers(source, host_options),
    )

    def passes_nvrtc():
        """Raises CompileException if NVRTC rejects the source; False if it cannot be asked."""

        def check(out):
            with out.open("w") as log:
                cuda.compiler._compile_using_nvrtc_no_warning(
                    source,
                    (*options, "-ftz=true"),
                    "90",
                    name_expressions=name_expressions,
                    log_stream=log,
                )

        if backend != "nvrtc" or jitify or not _nvrtc_version():
            return False
        log = build.cached(f"nvrtc/{build.digest(key, options, _nvrtc_version())}.log", check)
        if log_stream is not None:
            log_stream.write(log.read_text())
        return True

    if NVRTC == "all" or not (generated and re.search(r"__global__ void cupyx?_", source)):
        passes_nvrtc()
    try:
        path = build.cached(
            f"kernels/{key}.so",
            lambda out: _build(out, source, host_options, expressions, generated),
        )
    except build.CompilerError as failure:
        if passes_nvrtc():
            raise NotImplementedError(
                f"cuda_on_cpu lacks something that this valid kernel uses:\n{failure}"
            ) from None
        raise cuda.compiler.CompileException(
            f"cuda_on_cpu: the kernel is wrong, or uses something that is not emulated:\n{failure}",
            source,
            "kernel.cu",
            options,
            "g++",
        ) from None
    module = cuda.function.Module()
    module.load(bytes(path))
    module._set_mapping({text: f"expression{i}" for i, text in enumerate(expressions)} or None)
    return module


def patch_compiler(compiler):
    compiler._compile_with_cache_cuda = _compile
    # CuPy insists on a folder of toolkit headers, though few kernels read them.
    from cuda import pathfinder

    find = pathfinder.find_nvidia_header_directory
    pathfinder.find_nvidia_header_directory = lambda name: (
        find(name) or (str(build.CACHE / "no-toolkit") if name == "cudart" else None)
    )


# ---- Loading and launching ----


def _driver_error(status, text):
    kind = sys.modules["cupy_backends.cuda.api.driver"].CUDADriverError
    exception = kind.__new__(kind)  # its constructor would ask the driver for the text
    exception.status, exception.args = status, (text,)
    return exception


class _ModuleInfo(ctypes.Structure):
    _fields_ = [
        ("tls_id", ctypes.c_ulong),
        ("shared_bytes", ctypes.c_ulong),
        ("uses_barriers", ctypes.c_ulong),
    ]


class _Entry(ctypes.Structure):
    _fields_ = [
        ("invoke", ctypes.c_void_p),
        ("parameters", ctypes.POINTER(ctypes.c_uint * 2)),
        ("count", ctypes.c_uint),
    ]


class Module:
    _loaded = set()

    def __init__(self, image):
        if not image.startswith(bytes(build.CACHE)):
            device.refusal("the loading of PTX or cubin images")()
        path = Path(os.fsdecode(image))
        if path in self._loaded:  # each load has its own __device__ variables
            with tempfile.TemporaryDirectory(dir=build.CACHE) as scratch:
                self.library = ctypes.CDLL(shutil.copy(path, scratch))
        else:
            self.library = ctypes.CDLL(path)
        self._loaded.add(path)
        self.device = device.current.device
        self.info = _ModuleInfo(uses_barriers=b"coc_wait_" in path.read_bytes())
        device.native.coc_describe(self.library._handle, ctypes.byref(self.info))

    def _symbol(self, kind, symbol, name):
        try:
            return kind.in_dll(self.library, symbol)
        except ValueError:
            if name.startswith("_Z"):
                device.refusal("look-up by mangled name (use name_expressions)")()
            raise _driver_error(
                500, f"CUDA_ERROR_NOT_FOUND: named symbol not found: {name}"
            ) from None

    def function(self, name):
        return Function(self, name, self._symbol(_Entry, f"coc_entry_{name}", name))

    def variable(self, name):
        pointer = ctypes.addressof(self._symbol(ctypes.c_char, name, name))
        device.native.coc_adopt(
            pointer, device.native.coc_symbol_size(pointer), device.DEVICE, self.device
        )
        return pointer


class Function:
    def __init__(self, module, name, entry):
        self.module, self.name, self.entry = module, name, entry
        # By CUfunction_attribute: threads per block, PTX and binary version,
        # dynamic shared memory, carve-out.
        self.attributes = {0: 1024, 5: 90, 6: 90, 8: SHARED_DEFAULT, 9: -1}

    def get_attribute(self, attribute):
        if attribute not in self.attributes:
            device.refusal(f"kernel attribute {attribute}")()
        return self.attributes[attribute]

    def set_attribute(self, attribute, value):
        if attribute not in (8, 9) or value > (SHARED_LIMIT if attribute == 8 else 100):
            raise _driver_error(
                1, f"CUDA_ERROR_INVALID_VALUE: kernel attribute {attribute} = {value}"
            )
        self.attributes[attribute] = value

    def launch(self, grid, block, shared, stream, arguments):
        here = device.current.device
        if (
            not 0 < block[0] * block[1] * block[2] <= 1024
            or block[2] > 64
            or 0 in grid
            or grid[0] >= 2**31
            or max(grid[1:]) > 65535
            or shared > self.attributes[8]
        ):
            raise _driver_error(
                1, f"CUDA_ERROR_INVALID_VALUE: {self.name}<<<{grid}, {block}, {shared}>>>"
            )
        if self.module.device != here or (
            stream in device.streams and device.streams[stream].device != here
        ):
            raise _driver_error(
                400, f"CUDA_ERROR_INVALID_HANDLE: {self.name} or its stream is of another device"
            )
        if stream in device.captures:  # the caller's argument buffers will be gone at replay
            given = (
                (ctypes.c_void_p * self.entry.count).from_address(arguments) if arguments else []
            )
            values = [
                ctypes.string_at(pointer, self.entry.parameters[i][0])
                for i, pointer in enumerate(given)
            ]
            arguments = (ctypes.c_char_p * len(values))(*values)

        def run():
            counters.launches += 1
            failure = device.native.coc_launch(
                ctypes.byref(self.module.info),
                ctypes.byref(self.entry),
                arguments,
                *grid,
                *block,
                shared,
                here,
                REVERSE,
            )
            if failure:
                raise _driver_error(
                    719, f"CUDA_ERROR_LAUNCH_FAILED: {self.name}: {failure.decode()}"
                )

        device.submit(stream, run)
