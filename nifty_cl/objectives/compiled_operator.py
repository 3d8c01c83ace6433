"""`compile`: the compiler for any operator."""

from typing import Any

from ..algebra.constants import value_of
from ..algebra.linear_operator import LinearOperator
from ..algebra.linearization import Linearization
from ..algebra.operator import Operator, is_operator
from ..arrays.any_array import AnyArray
from ..base.checks import describe
from ..fields.constructors import full
from ..fields.multi_field import arrays_of
from ..fields.packing import ComplexResult, Packing
from .flat_operator import FlatOperator
from .model import Model, model_of
from .points import LinearMap, Outputs, Point

_ENTRY_NAMES = ("value", "Jacobian", "adjoint", "metric")


def _is_compilable(x: Any) -> bool:
    """Integers would become floats, and a recording must see the operators themselves."""
    return all(type(a) is AnyArray and a.dtype.char in "fdFD" for a in arrays_of(x))


def _evaluated(model: Model, x: Any) -> Point:
    return model.at(model.packings[0].pack(x))


def linear_model(op: LinearOperator, mode: int, packing: Packing) -> Model:
    """The Model whose one output is ``op.apply(x, mode)``."""
    return model_of(op, ("linear", mode), lambda x: Outputs([op.apply(x, mode)]), [packing])


def _report(model: Model, names: tuple[str, ...]) -> str:
    if model.compiled is None:
        return f"Not compiled: {model.refusal}."
    lines = [f"Compiled for {model.backend}."]
    for name, (kernels, calls) in zip(names, model.compiled.program.summaries):
        listed = "".join(f", {n} × {label}" for label, n in calls.items())
        lines.append(f"  {name}: {kernels} fused kernel{'s' * (kernels != 1)}{listed}")
    for name, reason in model.compiled.reasons.items():
        lines.append(f"{name} is called as it is, because {reason}.")
    return "\n".join(lines)


class _Jacobian(LinearOperator):
    """The two linear maps of a point. Input of another kind goes to the plain Jacobian."""

    recordable = False
    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, op: Operator, position: Any, point: Point) -> None:
        self._domain, self._target = op.domain, op.target
        self._inner, self._position, self._point = op, position, point

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        source, target, _ = self._point.signatures[mode - 1]
        if Packing.of(x).key == source.key:
            try:
                self._point.bind(mode - 1, source.pack(x), out := target.empty())()
                return target.unpack(out)
            except ComplexResult:
                pass
        return self._inner(Linearization.make_var(self._position)).jac.apply(x, mode)


class CompiledOperator(Operator):
    """What `compile` returns. `plain` is the operator that it was given."""

    def __init__(self, op: Operator) -> None:
        self.plain, self._domain, self._target = op, op.domain, op.target

    def _linearised(self, x: Any, want_metric: bool) -> Model:
        op = self.plain

        def function(position: Any) -> Outputs:
            result = op(Linearization.make_var(position, want_metric))
            value, jac = result.val, result.jac
            maps = [LinearMap(jac, position, value), LinearMap(jac.adjoint, value, position)]
            if result.metric is not None:
                maps.append(LinearMap(result.metric, position, position))
            return Outputs([value], maps)

        return model_of(op, ("linearised", want_metric), function, [Packing.of(x)])

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        op, position = self.plain, value_of(x)
        if not _is_compilable(position):
            return op(x)
        if x.jac is None:
            model = model_of(op, "value", lambda field: Outputs([op(field)]), [Packing.of(x)])
        else:
            model = self._linearised(position, x.want_metric)
        if model.refusal is not None:
            return op(x)
        point = _evaluated(model, position)
        if x.jac is None:
            return point.field(0)
        if model.refusal is not None:  # Its maps may not fit the packed vectors.
            return op(x)
        metric = None
        if len(point.signatures) > 2:
            packing = point.signatures[2].source
            metric = FlatOperator(packing, [point], plain=lambda: op(x).metric, number=2)
        return x.new(point.field(0), _Jacobian(op, position, point), metric)

    def report(self, position: Any = None) -> str:
        """Say what is fused at `position`, by default 0.1 on the host, what is not, and why."""
        position = full(self._domain, 0.1) if position is None else position
        self._check_input(position)
        _evaluated(model := self._linearised(position, True), position)
        return _report(model, _ENTRY_NAMES)

    def __repr__(self) -> str:
        return f"compile({self.plain!r})"


class CompiledLinearOperator(LinearOperator):
    """What `compile` returns for a linear operator."""

    def __init__(self, op: LinearOperator) -> None:
        self.plain, self._domain, self._target = op, op.domain, op.target
        self._capability = op.capability

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if _is_compilable(x):
            model = linear_model(self.plain, mode, Packing.of(x))
            if model.refusal is None:
                return _evaluated(model, x).field(0)
        return self.plain.apply(x, mode)

    def report(self, position: Any = None) -> str:
        """Say what is fused for input like `position`, what is not, and why."""
        position = full(self._domain, 0.1) if position is None else position
        self._check_input(position, self.TIMES)
        _evaluated(model := linear_model(self.plain, self.TIMES, Packing.of(position)), position)
        return _report(model, _ENTRY_NAMES)

    def __repr__(self) -> str:
        return f"compile({self.plain!r})"


def uncompiled(op: Any) -> Any:
    """Undo `compile`. Anything else is returned as it is."""
    return op.plain if isinstance(op, CompiledOperator | CompiledLinearOperator) else op


def without_compiler(op: Any, apply: Any, args: Any, kwargs: Any) -> Any:
    """An interceptor that runs the parts of compiled operators, so that checks can see them."""
    plain = uncompiled(op)
    return apply(op, *args, **kwargs) if plain is op else plain.apply(*args, **kwargs)


def compile(op: Any) -> Any:
    """Return an operator with the results of `op` that runs as fused kernels.

    It compiles on first use for each device and dtype; ``.report()`` says what was fused. A
    likelihood stays a likelihood. Solvers compile by themselves, so they gain nothing from this.
    """
    if not is_operator(op):
        raise TypeError(f"op must be an operator, got {describe(op)}")
    if uncompiled(op) is not op:
        return op
    if hasattr(op, "_as_compiled"):
        return op._as_compiled()
    return CompiledLinearOperator(op) if isinstance(op, LinearOperator) else CompiledOperator(op)
