"""The pickled samples of nifty.cl 9 and NIFTy 8, read without those packages or their code."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...base.log import logger
from ...base.memory import require_memory
from ...base.origin import is_built_in
from ...domains.domain import Domain
from ...domains.domain_tuple import DomainTuple
from ...domains.multi_domain import MultiDomain, check_same_domain
from ...fields.field import Field
from ...fields.multi_field import MultiField
from .contents import Contents
from .domain_codec import defined_domain_class, library_domain, restored_domain
from .errors import MOST_NESTING, MOST_PICKLE_STEPS, UnsupportedFileError, blamed_on, require
from .inert_pickle import Call, Name, parse


def _dtype(arguments: Any, state: Any) -> np.dtype:
    code, order = arguments[0], state[1]
    require(re.fullmatch(r"[biufc]\d+", code) and order in ("<", ">", "|", "="), "a dtype is odd")
    return np.dtype(order + code)


def _array(data: Any, dtype: Any, shape: Any, order: str, axes: Any = None) -> np.ndarray:
    require(isinstance(dtype, np.dtype), "an array has no dtype")
    values = np.frombuffer(data, dtype)
    if order == "K":  # The axes are stored in the order of their strides.
        return values.reshape(shape).transpose(axes)
    return values.reshape(shape, order=order)


def _field(_: Any, state: Any) -> Field:
    domain, values = state["_domain"], state["_val"]
    require(isinstance(domain, DomainTuple), "a field has no domain")
    require(isinstance(values, np.ndarray | np.generic), "a field has no array")
    require(values.shape == domain.shape, "a field's array does not fit its domain")
    return Field(domain, values)


# For each name that may occur, what to build from the call's arguments `a` and the state `s`.
_ARRAY_BUILDERS = {
    "dtype": _dtype,
    "scalar": lambda a, s: _array(a[1], a[0], (), "C")[()],
    "_frombuffer": lambda a, s: _array(*a),
    "_reconstruct": lambda a, s: _array(s[4], s[2], s[1], "F" if s[3] else "C"),
}
_NIFTY_BUILDERS = {
    "AnyArray": lambda a, s: s["_val"],
    "Field": _field,
    "MultiField": lambda a, s: MultiField(s["_domain"], s["_val"]),
    "_unpickleDomainTuple": lambda a, s: DomainTuple(*a),
    "_unpickleMultiDomain": lambda a, s: MultiDomain(*a),
    "_unpicklePowerSpace": lambda a, s: library_domain(
        "PowerSpace", harmonic_partner=a[0], binbounds=a[1]
    ),
    "RGSpace": lambda a, s: library_domain(
        "RGSpace", shape=s["_shape"], distances=s["_rdistances"], harmonic=s["_harmonic"]
    ),
    "UnstructuredDomain": lambda a, s: library_domain("UnstructuredDomain", shape=s["_shape"]),
    "DOFSpace": lambda a, s: library_domain("DOFSpace", dof_weights=s["_dvol"]),
    "LMSpace": lambda a, s: library_domain("LMSpace", lmax=s["_lmax"], mmax=s["_mmax"]),
    "GLSpace": lambda a, s: library_domain("GLSpace", nlat=s["_nlat"], nlon=s["_nlon"]),
    "HPSpace": lambda a, s: library_domain("HPSpace", nside=s["_nside"]),
    "frozendict": lambda a, s: s["_dict"],
}
_PACKAGES: dict[str, dict[str, Any]] = {
    "numpy": _ARRAY_BUILDERS,
    "cupy": {"array": lambda a, s: a[0]},
    "nifty": _NIFTY_BUILDERS,
    "nifty8": _NIFTY_BUILDERS,
}


def _user_domain(callee: Name, state: Any) -> Domain:
    kind = defined_domain_class(*callee)
    if any(is_built_in(base, "spaces") for base in kind.__mro__):
        raise UnsupportedFileError(
            f"{callee.name} derives from one of the library's spaces, whose attributes differ here"
        )
    return restored_domain(kind, state)


class _Builder:
    """Turns a parsed pickle into fields, by the tables above."""

    def __init__(self) -> None:
        self._built: dict[int, tuple[Any, int]] = {}
        self._open: set[int] = set()
        self._steps = 0

    def build(self, node: Any) -> Any:
        if type(node) not in (tuple, list, dict, Call):
            self._steps += 1
            return node
        if id(node) in self._built:
            value, steps = self._built[id(node)]
            self._steps += steps  # Shared parts count each time, as they would when hashed.
            require(self._steps <= MOST_PICKLE_STEPS, "it repeats its parts too often")
            return value
        require(id(node) not in self._open, "an object in it contains itself")
        require(len(self._open) < MOST_NESTING, f"it is nested more than {MOST_NESTING} deep")
        self._open.add(id(node))
        before = self._steps
        value = self._new(node)
        self._open.remove(id(node))
        self._steps += 1
        self._built[id(node)] = value, self._steps - before
        return value

    def _new(self, node: Any) -> Any:
        if isinstance(node, dict):
            return {key: self.build(value) for key, value in node.items()}
        if not isinstance(node, Call):
            return type(node)(map(self.build, node))
        arguments, state = self.build(node.arguments), self.build(node.state)
        builder = _PACKAGES.get(node.callee.module.partition(".")[0], {}).get(node.callee.name)
        return builder(arguments, state) if builder else _user_domain(node.callee, state)


def _read(path: Path) -> Any:
    with blamed_on(path):
        require_memory("reading it", 3 * path.stat().st_size)
        return _Builder().build(parse(path.read_bytes()))


def _is_field(value: Any) -> bool:
    return isinstance(value, Field | MultiField)


def file_of(base: Path, part: int | str) -> Path:
    """The pickle of the sample with the index `part`, or of the "mean"."""
    return Path(f"{base}.{part}.pickle")


def _items(base: Path, count: int, first: Any, mean: Any) -> Iterator[tuple[Any, bool]]:
    for index in range(count):
        value = _read(file_of(base, index)) if index else first
        with blamed_on(file_of(base, index)):
            if mean is None:
                require(_is_field(value), "it does not hold a sample, as the first file does")
                field, negative, domain = value, False, first.domain
            else:
                is_pair = isinstance(value, list | tuple) and len(value) == 2
                require(is_pair and _is_field(value[0]), "it does not hold a residual")
                require(isinstance(value[1], int | np.bool_), "it does not hold a sign")
                field, negative, domain = value[0], bool(value[1]), mean.domain
                if isinstance(field, MultiField):
                    domain = domain.subset(field.keys())
            check_same_domain("its field", field.domain, domain)
        yield field, negative


def read(base: Path) -> Contents:
    """Return the contents of ``base.0.pickle``, ``base.1.pickle``, … and ``base.mean.pickle``."""
    count = next(i for i in itertools.count() if not file_of(base, i).exists())
    if file_of(base, count + 1).exists():
        logger.warning(
            f"{file_of(base, count)} is missing, so {file_of(base, count + 1)} and later files are"
            " taken for the remains of an earlier, longer list"
        )
    first: Any = _read(file_of(base, 0)) if count else None
    if _is_field(first):  # Any mean beside it belongs to an earlier iteration.
        return Contents(first.domain, None, count, _items(base, count, first, None))
    with blamed_on(file_of(base, 0)):
        require(not count or isinstance(first, list | tuple), "it holds no sample or residual")
    mean = _read(file_of(base, "mean"))
    with blamed_on(file_of(base, "mean")):
        require(_is_field(mean), "it does not hold a field")
    return Contents(mean.domain, mean, count, _items(base, count, first, mean))
