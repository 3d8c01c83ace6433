"""Sums of products of fields, in Einstein's notation with one letter for each space."""

import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..algebra.constants import value_of
from ..algebra.linear_combinations import SumOperator
from ..algebra.linear_operator import LinearOperator
from ..algebra.operator import Operator
from ..arrays.any_array import AnyArray
from ..arrays.constant import DeviceConstant, in_range
from ..arrays.primitives import filled
from ..base.checks import check_type, describe
from ..base.dtypes import inexact
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import MultiField, arrays_of


class _Contraction:
    """One call of einsum, whose order of work is planned once. Each space is one flat axis."""

    def __init__(self, terms: Sequence[str], result: str, sizes: dict[str, int], optimize: Any):
        self._formula = f"{','.join(terms)}->{result}"
        self._shapes = [tuple(sizes[letter] for letter in term) for term in terms]
        blanks = (np.broadcast_to(0.0, shape) for shape in self._shapes)
        path = np.einsum_path(self._formula, *blanks, optimize=optimize)[0]
        self._path = path if optimize else False

    def __call__(self, arrays: Sequence[AnyArray], domain: DomainTuple) -> Field:
        operands = (array.reshape(shape) for array, shape in zip(arrays, self._shapes))
        values = AnyArray(np.einsum(self._formula, *operands, optimize=self._path))
        return Field._wrap(domain, values.reshape(domain.shape))


class _Pullback:
    """The transpose of a contraction with respect to one operand."""

    def __init__(self, formula: "_Formula", position: int, optimize: Any) -> None:
        terms = [t for i, t in enumerate(formula.terms) if i != position] + [formula.result]
        sizes, letters = dict(formula.sizes), ""
        spare = (letter for letter in string.ascii_letters if letter not in formula.sizes)
        self._helpers: list[tuple[int, bool]] = []
        for letter in formula.terms[position]:
            if letter in letters:  # A diagonal was taken, so an identity matrix spreads it out.
                twin = next(spare)
                sizes[twin] = sizes[letter]
                terms.append(letter + twin)
                self._helpers.append((sizes[letter], True))
                letter = twin
            elif not any(letter in term for term in terms):  # A plain sum, so ones repeat it.
                terms.append(letter)
                self._helpers.append((sizes[letter], False))
            letters += letter
        # An explicit path is for the operands of the forward direction only.
        strategy = optimize if isinstance(optimize, bool | str) else "greedy"
        self._contraction = _Contraction(terms, letters, sizes, strategy)
        self._domain = formula.domains[position]

    def __call__(self, others: Sequence[AnyArray], y: AnyArray) -> Field:
        helpers = [
            np.eye(n, dtype=y.dtype, like=y) if square else filled((n,), 1, y.dtype, y.backend)
            for n, square in self._helpers
        ]
        return self._contraction([*others, y, *helpers], self._domain)


class _Formula:
    """Checked subscripts, with the domains of their operands and their result."""

    def __init__(self, subscripts: str, operands: dict[str, DomainTuple], optimize: Any) -> None:
        text = check_type("subscripts", subscripts, str).replace(" ", "")
        if not re.fullmatch("[A-Za-z,]*->[A-Za-z]*", text):
            raise ValueError(f'subscripts must have the form "ij,j->i", got {subscripts!r}')
        left, self.result = text.split("->")
        self.terms, self.domains = left.split(","), list(operands.values())
        if len(self.terms) != len(operands):
            raise ValueError(
                f"subscripts must have a term for each of {list(operands)}, got {subscripts!r}"
            )
        spaces: dict[str, Any] = {}
        for term, (name, domain) in zip(self.terms, operands.items()):
            if len(term) != len(domain):
                raise ValueError(
                    f"subscripts must have a letter for each of the {len(domain)} spaces of {name},"
                    f" got {term!r}"
                )
            for letter, space in zip(term, domain):
                if spaces.setdefault(letter, space).shape != space.shape:
                    raise ValueError(
                        f"the spaces of letter {letter!r} in subscripts must have one shape,"
                        f" got {spaces[letter].shape} and {space.shape}"
                    )
        if len(set(self.result) & set(spaces)) != len(self.result):
            raise ValueError(
                f"subscripts must end in distinct letters from {left!r}, got {self.result!r}"
            )
        self.sizes = {letter: space.size for letter, space in spaces.items()}
        self.target = DomainTuple.make([spaces[letter] for letter in self.result])
        self.contraction = _Contraction(self.terms, self.result, self.sizes, optimize)


def _constant(field: Field) -> DeviceConstant:
    return DeviceConstant(field.val.astype(inexact(field.dtype), copy=False))


def _ordered_keys(key_order: Any, required: Sequence[str], known: Sequence[str]) -> list[str]:
    keys = list(required if key_order is None else key_order)
    if len(set(keys)) < len(keys) or not set(required) <= set(keys) <= set(known):
        raise ValueError(
            f"key_order must name each of {list(required)} once, and only keys from {list(known)},"
            f" got {describe(key_order)}"
        )
    return keys


class LinearEinsum(LinearOperator):
    """Contracts the Fields of the MultiField `mf` with the input, as `numpy.einsum` does.

    In `subscripts`, such as ``"ij,j->i"``, a letter stands for a space and the last term for the
    input. The terms before it belong to the keys in `key_order`, by default all in sorted order.
    Nothing is conjugated. `optimize` goes to `numpy.einsum_path`.
    """

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(
        self,
        domain: Any,
        mf: MultiField,
        subscripts: str,
        key_order: Sequence[str] | None = None,
        optimize: Any = "optimal",
    ) -> None:
        known = check_type("mf", mf, MultiField).keys()
        keys = _ordered_keys(known if key_order is None else key_order, (), known)
        operands = {f"key {key!r}": mf.domain[key] for key in keys}
        formula = _Formula(subscripts, {**operands, "domain": DomainTuple.make(domain)}, optimize)
        pullback = _Pullback(formula, len(keys), optimize)
        self._set_up(formula, len(keys), pullback, [_constant(mf[key]) for key in keys])

    def _set_up(
        self, formula: _Formula, position: int, pullback: _Pullback, others: list[DeviceConstant]
    ) -> "LinearEinsum":
        self._domain, self._target = formula.domains[position], formula.target
        self._contraction, self._pullback = formula.contraction, pullback
        self._position, self._others = position, others
        return self

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)

        def contracted(values: AnyArray) -> AnyArray:
            operands = [constant.like(values) for constant in self._others]
            if mode == self.ADJOINT_TIMES:
                return self._pullback(operands, values.conjugate()).val.conjugate()
            operands.insert(self._position, values)
            return self._contraction(operands, self._target).val

        return Field._wrap(self._tgt(mode), in_range(contracted, floating(x).val, *self._others))


class MultiLinearEinsum(Operator):
    """Contracts the Fields of its input with each other, as `numpy.einsum` does.

    In `subscripts`, such as ``"ij,j->i"``, a letter stands for a space. The terms belong to the
    keys in `key_order`, by default the sorted keys of `domain`. Keys that `domain` lacks are
    constants from `static_mf`. Nothing is conjugated. `optimize` goes to `numpy.einsum_path`.
    """

    def __init__(
        self,
        domain: Any,
        subscripts: str,
        key_order: Sequence[str] | None = None,
        static_mf: Any = None,
        optimize: Any = "optimal",
    ) -> None:
        self._domain = MultiDomain.make(domain)
        if static_mf is not None and key_order is None:
            raise ValueError("key_order must be given together with static_mf, got None")
        if static_mf is None or isinstance(static_mf, Mapping):
            static_mf = MultiField.from_dict(static_mf or {})
        static = check_type("static_mf", static_mf, MultiField)
        self._keys = _ordered_keys(key_order, self._domain.keys(), [*self._domain, *static])
        self._static = {k: _constant(static[k]) for k in self._keys if k not in self._domain}
        parts = {**dict(static.domain.items()), **dict(self._domain.items())}
        self._formula = _Formula(subscripts, {f"key {k!r}": parts[k] for k in self._keys}, optimize)
        self._target = self._formula.target
        self._pullbacks = {
            position: _Pullback(self._formula, position, optimize)
            for position, key in enumerate(self._keys)
            if key in self._domain
        }

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        fields = floating(value_of(x))

        def contracted(model: AnyArray) -> AnyArray:
            arrays = [
                self._static[k].like(model) if k in self._static else fields[k].val
                for k in self._keys
            ]
            return self._formula.contraction(arrays, self._target).val

        values = in_range(contracted, arrays_of(fields)[0], *self._static.values())
        value = Field._wrap(self._target, values)
        if x.jac is None:
            return value
        constants = [self._static.get(key) or _constant(fields[key]) for key in self._keys]
        terms = [
            object.__new__(LinearEinsum)
            ._set_up(self._formula, i, pullback, constants[:i] + constants[i + 1 :])
            .ducktape(self._keys[i])
            for i, pullback in self._pullbacks.items()
        ]
        return x.new(value, SumOperator.make(terms, [False] * len(terms)))
