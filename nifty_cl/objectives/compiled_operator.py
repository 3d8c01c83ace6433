"""`compile`: the compiler for any operator."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..algebra.constants import value_of
from ..algebra.linear_operator import LinearOperator, Needs
from ..algebra.linearization import Linearization
from ..algebra.operator import Operator, is_operator
from ..arrays.any_array import AnyArray
from ..base.checks import describe
from ..fields.constructors import full
from ..fields.multi_field import AnyField, arrays_of
from ..fields.packing import ComplexResult, Packing
from .flat_operator import FlatOperator
from .function import LinearMap, MapName, ModelFunction, Outputs
from .model import Model, Point, follow_changes


@dataclass(frozen=True)
class _Value(ModelFunction):
    """``op(x)``, or one `mode` of a linear operator."""

    op: Any
    mode: int | None = None
    #: A report shows what a solver would make of the operator.
    is_for_report: bool = False

    @property
    def has_maps(self) -> bool:
        return self.is_for_report

    def __call__(self, x: AnyField, /, *constants: AnyField) -> Outputs:
        return Outputs({"value": self.op(x) if self.mode is None else self.op.apply(x, self.mode)})


@dataclass(frozen=True)
class _Linearized(ModelFunction):
    want_metric: bool

    def __call__(self, x: AnyField, /, *constants: AnyField) -> Outputs:
        result = self.op(Linearization.make_var(x, self.want_metric))
        value, jac = result.val, result.jac
        maps: dict[MapName, LinearMap] = {
            "Jacobian": LinearMap(jac, x, value),
            "adjoint": LinearMap(jac.adjoint, value, x),
        }
        if result.metric is not None:
            maps["metric"] = LinearMap(result.metric, x, x)
        return Outputs({"value": value}, maps)


def _is_compilable(x: AnyField) -> bool:
    """Integers would become floats, and a recording must see the operators themselves."""
    return all(type(a) is AnyArray and a.dtype.char in "fdFD" for a in arrays_of(x))


def _take_value(point: Point) -> AnyField:
    return point.layout.packings["value"].unpack(point.results.pop("value")[0])


def _plain_metric(op: Operator, position: AnyField) -> LinearOperator:
    return op(Linearization.make_var(position, True)).metric


def _report(function: ModelFunction, position: AnyField) -> str:
    (model := Model(function, [Packing.of(position)])).at(position)
    if (compiled := model.compilation.compiled) is None:
        return f"Not compiled: {model.compilation.refusal}."
    lines = [f"Compiled for {compiled.program.backend}."]
    for name, (kernels, calls) in zip(["value", *compiled.entries], compiled.program.summaries):
        listed = "".join(f", {n} × {label}" for label, n in calls.items())
        lines.append(f"  {name}: {kernels} fused kernel{'s' * (kernels != 1)}{listed}")
    return "\n".join(lines + compiled.fates.lines())


class _Jacobian(LinearOperator):
    """The Jacobian of a point. Input of another kind goes to the plain Jacobian."""

    recordable = False
    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, op: Operator, position: AnyField, point: Point) -> None:
        self._domain, self._target = op.domain, op.target
        self._inner, self._position, self._point = op, position, point

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        name: MapName = "Jacobian" if mode == self.TIMES else "adjoint"
        source, target, _ = self._point.layout.signatures[name]
        if Packing.of(x).key == source.key:
            follow_changes([self._point])
            try:
                self._point.bind(name, source.pack(x), out := target.empty())()
                return target.unpack(out)
            except ComplexResult:
                pass
        return self._inner(Linearization.make_var(self._position)).jac.apply(x, mode)


class CompiledOperator(Operator):
    """What `compile` returns. `plain` is the operator that it was given."""

    def __init__(self, op: Operator) -> None:
        self.plain, self._domain, self._target = op, op.domain, op.target

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        op, position = self.plain, value_of(x)
        if not _is_compilable(position):
            return op(x)
        function = _Value(op) if x.jac is None else _Linearized(op, x.want_metric)
        model = Model(function, [Packing.of(position)])
        if model.compilation.refusal is not None:
            return model.function.op(x)
        point = model.at(position)
        if x.jac is None:
            return _take_value(point)
        if model.compilation.refusal is not None:  # Its maps may not fit the packed vectors.
            return model.function.op(x)
        metric = None
        if (signature := point.layout.signatures.get("metric")) is not None:
            plain = functools.partial(_plain_metric, op, position)
            metric = FlatOperator(signature.source, [point], plain=plain)
        return x.new(_take_value(point), _Jacobian(op, position, point), metric)

    def report(self, position: AnyField | None = None) -> str:
        """Say what is fused at `position`, by default 0.1 on the host, what is not, and why."""
        position = full(self._domain, 0.1) if position is None else position
        self._check_input(position)
        return _report(_Linearized(self.plain, True), position)

    def __repr__(self) -> str:
        return f"compile({self.plain!r})"


class CompiledLinearOperator(LinearOperator):
    """What `compile` returns for a linear operator."""

    def __init__(self, op: LinearOperator) -> None:
        self.plain, self._domain, self._target = op, op.domain, op.target
        self._capability = op.capability

    def _needs(self, mode: int) -> Needs:
        return [(self.plain, mode)]

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        if _is_compilable(x):
            model = Model(_Value(self.plain, mode), [Packing.of(x)])
            if model.compilation.refusal is None:
                return _take_value(model.at(x))
        return self.plain.apply(x, mode)

    def report(self, position: AnyField | None = None) -> str:
        """Say what is fused for input like `position`, what is not, and why."""
        position = full(self._domain, 0.1) if position is None else position
        self._check_input(position, self.TIMES)
        return _report(_Value(self.plain, self.TIMES, True), position)

    def __repr__(self) -> str:
        return f"compile({self.plain!r})"


def uncompiled(op: object) -> Any:
    """Undo `compile`. Anything else is returned as it is."""
    return op.plain if isinstance(op, CompiledOperator | CompiledLinearOperator) else op


def without_compiler(
    op: Operator, apply: Callable[..., Any], args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    """An interceptor that runs the parts of compiled operators, so that checks can see them."""
    plain = uncompiled(op)
    return apply(op, *args, **kwargs) if plain is op else plain.apply(*args, **kwargs)


@functools.singledispatch
def compiled_form(op: Operator) -> Operator:
    """The wrapper for `op`. Classes in higher layers register their own."""
    return CompiledLinearOperator(op) if isinstance(op, LinearOperator) else CompiledOperator(op)


def compile(op: Operator) -> Any:
    """Return a compiled version of `op`, which gives the same results with its steps fused.

    It compiles on first use for each device and dtype; ``.report()`` says which steps were fused.
    If `op` is a likelihood, so is the result. Solvers compile by themselves, so they gain nothing
    from this.
    """
    if not is_operator(op):
        raise TypeError(f"op must be an operator, got {describe(op)}")
    return compiled_form(op) if uncompiled(op) is op else op
