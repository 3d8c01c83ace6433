"""Redirect the functions of a Cython module, for Python and for Cython callers, to Python code.

Cython modules find each other's functions through capsules named by their C signature. Each
capsule is pointed at a generated C function of that signature, which calls the replacement
and leaves its exceptions pending, as Cython expects.
"""

import ctypes
import re

from . import build

# C type -> (plain C type, Py_BuildValue code)
_ARGUMENTS = {
    "int": ("int", "i"),
    "unsigned int": ("unsigned", "I"),
    "CUdevice": ("int", "i"),
    "cudaMemcpyKind": ("int", "i"),
    "intptr_t": ("long", "l"),
    "size_t": ("unsigned long", "k"),
    "uintmax_t": ("unsigned long", "k"),
}
# C type -> (plain C type, conversion from a Python object, CuPy's value for an exception)
_RESULTS = {
    "int": ("int", "PyLong_AsLong", "-1"),
    "unsigned int": ("unsigned", "PyLong_AsLong", "0"),
    "intptr_t": ("long", "PyLong_AsLong", "0"),
    "size_t": ("long", "PyLong_AsLong", "-1"),
    "uintmax_t": ("long", "PyLong_AsLong", "0"),
    "float": ("float", "PyFloat_AsDouble", "0"),
}
_PROLOGUE = """extern "C" {
void* PyObject_CallFunction(void*, const char*, ...); void* Py_BuildValue(const char*, ...);
long PyLong_AsLong(void*); double PyFloat_AsDouble(void*);
void Py_DecRef(void*); int Py_IsInitialized();
"""


def _trampoline(name, signature):
    """C source of the stand-in, or None for a variable or a function that returns a struct."""
    match = re.fullmatch(r"(.+?) ?\((.*)\)", signature)
    if not match or not (match[1] in _RESULTS or match[1].endswith("*")):
        return None
    parameters, codes, values, optional = [], "", "", None
    for i, kind in enumerate([] if match[2] == "void" else match[2].split(", ")):
        if "skip_dispatch" in kind:
            parameters.append("int")
        elif "optional_args" in kind:  # struct {how many were given; the first one}
            parameters.append(f"int* a{i}")
            optional = f"a{i}"
        else:
            plain, code = ("void*", "O") if kind.endswith("*") else _ARGUMENTS[kind]
            parameters.append(f"{plain} a{i}")
            codes, values = codes + code, f"{values}, a{i}"
    call = f'PyObject_CallFunction(target_{name}, "({codes})"{values})'
    if optional:
        call = (
            f"{optional} && {optional}[0] ? "
            f'PyObject_CallFunction(target_{name}, "({codes}i)"{values}, {optional}[1]) : {call}'
        )
    # Destructors that run during interpreter shutdown get a dummy answer.
    if match[1] in _RESULTS:
        result, convert, failure = _RESULTS[match[1]]
        failure = "-2" if name == "funcGetAttribute" else failure  # -1 is a valid attribute
        body = (
            f"if (!Py_IsInitialized()) return 0; void* r = {call}; if (!r) return {failure}; "
            f"{result} value = {convert}(r); Py_DecRef(r); return value;"
        )
    else:
        result, body = "void*", f'if (!Py_IsInitialized()) return Py_BuildValue(""); return {call};'
    return f"void* target_{name};\n{result} call_{name}({', '.join(parameters)}) {{ {body} }}\n"


def redirect(module, replacements):
    """Make `replacements` (name -> callable) the functions of `module`."""
    api, obj, address = ctypes.PyDLL(None), ctypes.py_object, ctypes.c_void_p
    api.PyCapsule_GetName.restype = ctypes.c_char_p
    capsules = module.__pyx_capi__
    sources = {
        name: _trampoline(name, api.PyCapsule_GetName(obj(capsules[name])).decode())
        for name in sorted(replacements)
        if name in capsules
    }
    sources = {name: text for name, text in sources.items() if text}
    library = ctypes.CDLL(build.library("trampolines", _PROLOGUE + "".join(sources.values()) + "}"))
    for name in sources:
        api.Py_IncRef(obj(replacements[name]))
        address.in_dll(library, f"target_{name}").value = id(replacements[name])
        api.PyCapsule_SetPointer(obj(capsules[name]), library[f"call_{name}"])
    vars(module).update(replacements)
