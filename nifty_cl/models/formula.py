"""A base for operators that are one array formula, whose derivatives follow from its graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..algebra import LinearOperator, Operator
from ..algebra.constants import value_of
from ..algebra.nonlinear import applied_to_part
from ..arrays import AnyArray, DeviceConstant
from ..arrays.magnitudes import rounded
from ..compiler.autodiff import Differentiated
from ..compiler.graph import Spec
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain, domain_union
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import MultiField

Arrays = Sequence[AnyArray]
Specs = tuple[Spec, ...]


class Formula(Operator):
    """A function of latent keys and of other operators' outputs.

    Its arguments are the arrays under `keys`, in that order, and then the outputs of `inner`. One
    such operator does the work of dozens of small ones, in fewer passes over memory.
    """

    #: Whether `inner` gets only the real part of a complex gradient.
    _has_real_inner = False

    def __init__(
        self, keys: Mapping[str, DomainTuple], inner: Sequence[Operator], target: DomainTuple
    ) -> None:
        self._keys, self._inner, self._target = tuple(keys), tuple(inner), target
        self._domain = domain_union([MultiDomain.make(keys), *(op.domain for op in inner)])
        self._derivatives: dict[Specs, Differentiated] = {}

    def __getstate__(self) -> dict[str, object]:
        """A copy may get other constants, so it derives its own Jacobian."""
        return {**vars(self), "_derivatives": {}}

    def _evaluate(self, arguments: Arrays) -> AnyArray:
        raise NotImplementedError(f"{type(self).__name__} must define _evaluate")

    def _differentiated(self, specs: Specs) -> Differentiated:
        if specs not in self._derivatives:
            self._derivatives[specs] = Differentiated(self._evaluate, specs)
        return self._derivatives[specs]

    # A subclass may write these three by hand, where algebra saves work that the graph repeats.

    def _linearize(self, arguments: Arrays) -> tuple[AnyArray, Arrays]:
        """The value, and the arrays that `_jvp` and `_vjp` get as `kept`."""
        return self._differentiated(tuple(map(Spec.of, arguments))).linearize(arguments)

    def _jvp(self, specs: Specs, kept: Arrays, changes: Arrays) -> AnyArray:
        """The change of the value, given that of each argument. `specs` describe the arguments."""
        return self._differentiated(specs).jvp(kept, changes)

    def _vjp(self, specs: Specs, kept: Arrays, gradient: AnyArray) -> Arrays:
        """The adjoint of `_jvp`."""
        return self._differentiated(specs).vjp(kept, gradient)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        position, parts = floating(value_of(x)), [applied_to_part(op, x) for op in self._inner]
        arguments = [position[key].val for key in self._keys] + [value_of(p).val for p in parts]
        if x.jac is None:
            return Field._wrap(self._target, self._evaluate(arguments))
        values, kept = self._linearize(arguments)
        specs, inner = tuple(map(Spec.of, arguments)), [part.jac for part in parts]
        jac = FormulaJacobian(self, specs, values.dtype, kept, inner)
        return x.new(Field._wrap(self._target, values), jac)


def _is_complex(x: AnyArray | Spec) -> bool:
    return bool(x.dtype.kind == "c")


class FormulaJacobian(LinearOperator):
    """The Jacobian of a `Formula` at one position."""

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(
        self,
        formula: Formula,
        specs: Specs,
        dtype: np.dtype,
        kept: Arrays,
        inner: Sequence[LinearOperator],
    ) -> None:
        self._domain, self._target = formula.domain, formula.target
        self._formula, self._specs, self._result_dtype, self._inner = formula, specs, dtype, inner
        self._kept = [DeviceConstant(values) for values in kept]

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        x = floating(x)
        return self._forward(x) if mode == self.TIMES else self._backward(x)

    def _jvp(self, changes: Arrays) -> AnyArray:
        pairs = list(zip(changes, self._specs))
        if any(_is_complex(change) and not _is_complex(spec) for change, spec in pairs):
            # The complex change of a real argument is taken part by part.
            real = [change if _is_complex(spec) else change.real for change, spec in pairs]
            imag = [0 * change if _is_complex(spec) else change.imag for change, spec in pairs]
            return self._jvp(real) + 1j * self._jvp(imag)
        kept = [constant.at(changes[0].backend) for constant in self._kept]
        tangents = [change.astype(spec.dtype, copy=False) for change, spec in pairs]
        return self._formula._jvp(self._specs, kept, tangents)

    def _vjp(self, gradient: AnyArray) -> Arrays:
        if _is_complex(gradient) and self._result_dtype.kind != "c":
            real, imag = self._vjp(gradient.real), self._vjp(gradient.imag)
            count = len(self._formula._keys) if self._formula._has_real_inner else len(real)
            return [*(a + 1j * b for a, b in zip(real[:count], imag)), *real[count:]]
        kept = [constant.at(gradient.backend) for constant in self._kept]
        return self._formula._vjp(
            self._specs, kept, gradient.astype(self._result_dtype, copy=False)
        )

    def _forward(self, x: MultiField) -> Field:
        changes = [x[key].val for key in self._formula._keys]
        changes += [jac(x.extract(jac.domain)).val for jac in self._inner]
        return Field._wrap(self._target, rounded(self._jvp(changes), changes[0].dtype))

    def _backward(self, x: Field) -> MultiField:
        keys, gradients = self._formula._keys, [rounded(own, x.dtype) for own in self._vjp(x.val)]
        sums = dict(zip(keys, gradients))
        for jac, gradient in zip(self._inner, gradients[len(keys) :]):
            for key, part in jac.adjoint_times(Field._wrap(jac.target, gradient)).items():
                sums[key] = sums[key] + part.val if key in sums else part.val
        fields = (Field._wrap(domain, sums[key]) for key, domain in self._domain.items())
        return MultiField._wrap(self._domain, tuple(fields))

    def __repr__(self) -> str:
        return f"Jacobian of {type(self._formula).__name__}"
