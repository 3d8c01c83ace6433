"""The base classes of energies, and the chains and sums that keep a likelihood one."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from ..algebra.constants import Adder, FieldConstant
from ..algebra.diagonal import ScalingOperator
from ..algebra.following import RederivedMap
from ..algebra.keys import PartialExtractor
from ..algebra.linear_combinations import SumOperator, identity, tree_repr
from ..algebra.linear_operator import LinearOperator
from ..algebra.linearization import Linearization
from ..algebra.nonlinear import Composition, Product, Quotient, Sum, sum_of_parts
from ..algebra.operator import Operator, is_identity, is_operator
from ..algebra.promises import keeps_promise
from ..algebra.sandwich import SandwichOperator
from ..arrays.magnitudes import Extent
from ..base.checks import check_type, describe
from ..base.containers import Alias
from ..base.origin import is_built_in
from ..domains.multi_domain import MultiDomain, domain_union
from ..fields.field import Field
from ..fields.multi_field import AnyField, MultiField
from ..objectives.compiled_operator import CompiledOperator, compiled_form, uncompiled
from . import units
from .energy import EnergyOperator, FixedEnergy
from .inputs import stored_arrays
from .labels import Labeller, side_by_side, stacked_transformations

_ORDINARY_FACTORS = 2.0**-32, 2.0**32


def is_likelihood_energy(obj: Any) -> bool:
    """Whether `obj` is an energy with a `get_transformation`, as sampling requires."""
    return is_operator(obj) and getattr(obj, "_is_likelihood", hasattr(obj, "get_transformation"))


def _transformation_of(likelihood: "LikelihoodEnergyOperator") -> Operator:
    return likelihood.get_transformation()[1]


def current_transformation(likelihood: Any) -> tuple[Any, Any]:
    """`get_transformation`, with an operator that follows later changes of a user's likelihood."""
    dtype, transformation = likelihood.get_transformation()
    if likelihood._is_stateless or keeps_promise(likelihood, is_built_in(type(likelihood))):
        return dtype, transformation
    return dtype, RederivedMap(_transformation_of, likelihood, transformation)


class LikelihoodEnergyOperator(EnergyOperator):
    """A negative log-likelihood, whose metric is the Fisher information.

    ``lh @ model``, ``factor * lh`` and ``lh + other`` are likelihoods again.

    A subclass sets ``_domain``, and defines `apply` and `get_transformation`. To have residuals, it
    also passes two arguments to this class; otherwise both may be None. `data_residual` is the
    operator from the input to the prediction minus the data. `sqrt_data_metric_at` is a function of
    the input, and returns the linear operator that divides this difference by the noise.
    """

    # Defaults for subclasses that do not call __init__.
    _name: str | None = None
    _data_residual: Any = None
    _whitening_at: Any = None
    _input_is_residual = False
    # The names by which existing code reads these.
    _res, _sqrt_data_metric_at = Alias("_misfit_operator"), Alias("_root_of_data_metric")

    def __init__(self, data_residual: Any, sqrt_data_metric_at: Callable[[Any], Any] | None):
        if data_residual is not None:
            check_type("data_residual", data_residual, Operator)
            if not callable(sqrt_data_metric_at):
                raise TypeError(
                    "sqrt_data_metric_at must be a function if data_residual is given,"
                    f" got {describe(sqrt_data_metric_at)}"
                )
        self._data_residual, self._whitening_at = data_residual, sqrt_data_metric_at

    @property
    def name(self) -> str | None:
        """The label in reports and in the keys of a sum. It can be set."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = None if name is None else check_type("name", name, str)

    @property
    def data_domain(self) -> Any:
        """The domain of the data, or None if the likelihood does not define one."""
        return None if self._data_residual is None else self._data_residual.target

    @property
    def _misfit_operator(self) -> Operator | None:
        """From the input to the misfit of the data, if the likelihood tells them."""
        return self._data_residual

    def _root_of_data_metric(self, x: AnyField) -> LinearOperator:
        """What turns the misfit at the input `x` into `normalized_residual`."""
        return self._whitening_at(x)

    def normalized_residual(self, x: Any) -> Any:
        """The misfit of each datum at the input `x`, in units of its standard deviation.

        A likelihood without ``data_residual`` returns a MultiField without keys.
        """
        if self._data_residual is None:
            return MultiField.from_dict({})
        return self._whitening_at(x)(self._data_residual.force(x))

    def residual(self, x: AnyField) -> Any:
        """The prediction minus the data at the input `x`, before it is divided by the noise.

        A likelihood without ``data_residual`` returns a MultiField without keys.
        """
        self._check_operand(x, self.domain)
        return MultiField.from_dict({}) if (misfit := self._res) is None else misfit.force(x)

    def get_transformation(self) -> tuple[Any, Any]:
        """Return a sampling dtype, and the operator ``t`` for which the metric is ``t′ᴴ t′``.

        ``t′`` is the Jacobian of ``t``. The dtype is that of the noise which is drawn on the target
        of ``t``. If the target has keys, the dtype may be a dict.
        """
        raise NotImplementedError(f"{type(self).__name__} must define get_transformation")

    def get_metric_at(self, x: Any) -> Any:
        """The metric ``t′ᴴ t′`` at the field `x`, with ``t`` from `get_transformation`."""
        dtype, transformation = self.get_transformation()
        jac = transformation(Linearization.make_var(x)).jac
        return SandwichOperator.make(jac, sampling_dtype=dtype)

    def draw_data(self, x: Any) -> Any:
        """Draw mock data at the input `x` from `ift.random`, as a field on `data_domain`."""
        self._check_operand(x, self.domain)
        return self._mock_data(check_type("x", x, (Field, MultiField)), 1.0)

    def _mock_data(self, x: Any, factor: float) -> Any:
        """`draw_data` for `factor` times this energy."""
        if type(self).draw_data is LikelihoodEnergyOperator.draw_data:
            raise NotImplementedError(
                f"{type(self).__name__} knows no distribution of its data; define draw_data"
            )
        self._refuse_scaled_draw(factor)
        return self.draw_data(x)

    def _refuse_scaled_draw(self, factor: float) -> None:
        if factor != 1:
            raise NotImplementedError(
                f"{factor} times a {type(self).__name__} is no distribution of data;"
                " call draw_data of the unscaled likelihood"
            )

    def fingerprint_arrays(self) -> Iterator[np.ndarray]:
        """Yield the data and the noise parameters as host arrays, always in the same order."""
        if self._data_residual is not None:
            yield from _added_fields(self._data_residual)

    def _input_units(self) -> Extent:
        """The size of the noise in the input, as far as it is known."""
        return Extent()

    def _reweighted(self, factor: float) -> Any:
        """`factor` times this likelihood, with the factor moved into the noise; or None."""
        return None

    def _chained_after(self, inner: Any) -> Any:
        return LikelihoodChain(self, inner, 1.0, self.name)

    def _scaled(self, factor: float) -> "LikelihoodChain":
        return LikelihoodChain(self, identity(self.domain), factor, self.name)

    def _followed_by(self, outer: Operator) -> Any:
        if type(outer) is ScalingOperator and outer.factor.imag == 0 and not outer.factor.real < 0:
            outer.require_covariance("the factor of a likelihood")
            return self._scaled(float(outer.factor.real))
        return None

    def _summed_with(self, other: Any, negative: bool) -> Any:
        other = other._whole if isinstance(other, FixedEnergy) else other
        if isinstance(other, LikelihoodEnergyOperator) and not negative:
            total = LikelihoodSum([uncompiled(self), uncompiled(other)])
            compiled = CompiledLikelihood in (type(self), type(other))
            return CompiledLikelihood(total) if compiled else total
        return super()._summed_with(other, negative)


class CompiledLikelihood(CompiledOperator, LikelihoodEnergyOperator):
    """What `compile` returns for a likelihood. Its chains and sums are compiled as a whole."""

    plain: LikelihoodEnergyOperator

    @property
    def name(self) -> str | None:
        """The name of `plain`."""
        return self.plain.name

    @name.setter
    def name(self, name: str | None) -> None:
        self.plain.name = name

    @property
    def data_domain(self) -> Any:
        return self.plain.data_domain

    @property
    def _misfit_operator(self) -> Operator | None:
        return self.plain._res

    def _root_of_data_metric(self, x: AnyField) -> LinearOperator:
        return self.plain._sqrt_data_metric_at(x)

    def normalized_residual(self, x: Any) -> Any:
        return self.plain.normalized_residual(x)

    def residual(self, x: AnyField) -> Any:
        return self.plain.residual(x)

    def get_transformation(self) -> tuple[Any, Any]:
        return self.plain.get_transformation()

    def get_metric_at(self, x: Any) -> Any:
        return self.plain.get_metric_at(x)

    def draw_data(self, x: Any) -> Any:
        return self.plain.draw_data(x)

    def fingerprint_arrays(self) -> Iterator[np.ndarray]:
        return self.plain.fingerprint_arrays()

    def _chained_after(self, inner: Any) -> Any:
        return CompiledLikelihood(self.plain._chained_after(inner))

    def _scaled(self, factor: float) -> Any:
        return CompiledLikelihood(self.plain._scaled(factor))


compiled_form.register(LikelihoodEnergyOperator, CompiledLikelihood)


def _added_fields(model: Operator) -> Iterator[np.ndarray]:
    """The fields that a model adds or subtracts, which is how data enter a residual."""
    pending, seen = [model], set()
    while pending:
        op = pending.pop()
        if id(op) in seen:
            continue
        seen.add(id(op))
        if isinstance(op, Composition | Sum | Product | Quotient):
            pending += op._ops
        elif type(op) is Adder and isinstance(op._term, FieldConstant):
            yield from stored_arrays(op._term)


class LikelihoodChain(LikelihoodEnergyOperator):
    """``factor · likelihood(model(x))``. Build it with ``@`` and ``*``."""

    # The names by which existing code reads these.
    _op = Alias("_composition")

    def __init__(
        self, likelihood: LikelihoodEnergyOperator, model: Any, factor: float, name: str | None
    ) -> None:
        self._likelihood, self._model, self._factor = likelihood, model, factor
        self._domain, self._name = model.domain, name
        self._input_is_residual = likelihood._input_is_residual
        # A factor that stands for a unit must join the weights: the energy without it overflows.
        ordinary = factor == 0 or _ORDINARY_FACTORS[0] <= factor <= _ORDINARY_FACTORS[1]
        reweighted = None if ordinary else likelihood._reweighted(factor)
        self._evaluated = (likelihood, factor) if reweighted is None else (reweighted, 1.0)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_units"}

    @cached_property
    def _units(self) -> tuple[Extent, Extent]:
        """The units that the model's Jacobian passes, and those of its input."""
        passed, of_input = units.units_along(self._model, self._evaluated[0]._input_units())
        return Extent() if is_identity(self._model) else passed, of_input

    def _input_units(self) -> Extent:
        return self._units[1]

    def _reweighted(self, factor: float) -> Any:
        return self._scaled(factor)

    def _chained_after(self, inner: Any) -> Any:
        return LikelihoodChain(self._likelihood, self._model @ inner, self._factor, self._name)

    def _scaled(self, factor: float) -> "LikelihoodChain":
        return LikelihoodChain(self._likelihood, self._model, self._factor * factor, self._name)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        likelihood, factor = self._evaluated
        energy = units.balanced(lambda y: likelihood(self._model(y)), x, self._units[0]).scale(
            factor
        )
        if self._factor != 1 and isinstance(energy.metric, SumOperator):
            # In a larger sum these terms draw together, as they do in nifty.cl.
            return energy.add_metric(SandwichOperator(identity(self._domain), energy.metric))
        return energy

    @property
    def data_domain(self) -> Any:
        return self._likelihood.data_domain

    @property
    def _composition(self) -> Operator:
        factor = ScalingOperator(self.target, self._factor)
        return Composition.make([factor, self._likelihood, self._model])

    @property
    def _misfit_operator(self) -> Operator | None:
        return None if (misfit := self._likelihood._res) is None else misfit @ self._model

    def _root_of_data_metric(self, x: AnyField) -> LinearOperator:
        return self._likelihood._sqrt_data_metric_at(self._model(x))

    def normalized_residual(self, x: Any) -> Any:
        return self._likelihood.normalized_residual(self._model(x))

    def residual(self, x: AnyField) -> Any:
        return self._likelihood.residual(self._model(x))

    def get_transformation(self) -> tuple[Any, Any]:
        likelihood, factor = self._evaluated
        dtype, transformation = current_transformation(likelihood)
        whole, passed = transformation.scale(math.sqrt(factor)) @ self._model, self._units[0]
        return dtype, whole if units.is_ordinary(passed) else units.Balanced(whole, passed)

    def _mock_data(self, x: Any, factor: float) -> Any:
        return self._likelihood._mock_data(self._model(x), self._factor * factor)

    def fingerprint_arrays(self) -> Iterator[np.ndarray]:
        yield from self._likelihood.fingerprint_arrays()
        if self._input_is_residual:
            yield from _added_fields(self._model)
        if self._factor != 1:
            yield np.asarray(self._factor)

    def _as_row(self) -> Sequence[Operator]:
        # Extreme units within the model are balanced only while this chain sees all of it.
        hides_units = units.is_ordinary(self._evaluated[0]._input_units())
        if is_identity(self._model) or (hides_units and not units.is_ordinary(self._units[0])):
            return ()
        unit = identity(self._likelihood.domain)
        return self._model, LikelihoodChain(self._likelihood, unit, self._factor, self._name)

    def _as_terms(self) -> Sequence[Operator]:
        is_scaled_sum = is_identity(self._model) and type(self._likelihood) is LikelihoodSum
        return (self._likelihood,) if is_scaled_sum else ()

    def _from_terms(self, terms: Sequence[Operator]) -> Operator:
        inner = cast(LikelihoodEnergyOperator, terms[0])
        return LikelihoodChain(inner, identity(inner.domain), self._factor, self._name)

    def __repr__(self) -> str:
        title = "Likelihood" + ("" if self._name is None else f" {self._name!r}")
        title += "" if self._factor == 1 else f" times {self._factor}"
        return tree_repr(title, [self._likelihood, self._model])


class LikelihoodSum(LikelihoodEnergyOperator):
    """The likelihood of several independent data sets. Build it with ``+``.

    Residuals, mock data and the transformation have a key for each term: its name, or
    ``"Likelihood i"``. A term that has keys itself gets ``"name: key"``.
    """

    def __init__(self, ops: Sequence[LikelihoodEnergyOperator]) -> None:
        self._domain = domain_union(op.domain for op in ops)
        self._input_is_residual = any(op._input_is_residual for op in ops)
        self._ops: tuple[LikelihoodEnergyOperator, ...] = ()
        for op in ops:
            self._ops += op._ops if type(op) is LikelihoodSum else (op,)
        if any(op.name is not None for op in ops) or all(type(op) is LikelihoodSum for op in ops):
            side_by_side(self._labels(), self._ops)

    def _input_units(self) -> Extent:
        return units.joined([op._input_units() for op in self._ops])

    def _reweighted(self, factor: float) -> Any:
        return LikelihoodSum([op._reweighted(factor) or op._scaled(factor) for op in self._ops])

    def _labels(self) -> list[str]:
        return [f"Likelihood {i}" if op.name is None else op.name for i, op in enumerate(self._ops)]

    @property
    def name(self) -> str | None:
        """None: only the terms have names."""
        return None

    @name.setter
    def name(self, name: str | None) -> None:
        raise RuntimeError(f"a sum of likelihoods takes no name, got {name!r}; name its terms")

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        return sum_of_parts(self._ops, x)

    @property
    def data_domain(self) -> Any:
        domains: Any = ({} if op.data_domain is None else op.data_domain for op in self._ops)
        joined = side_by_side(self._labels(), domains)
        return MultiDomain(joined) if joined else None

    def _terms_with_data(self) -> list[tuple[Labeller, LikelihoodEnergyOperator]]:
        terms = zip(self._labels(), self._ops)
        return [(Labeller(op.data_domain, s), op) for s, op in terms if op.data_domain is not None]

    @property
    def _misfit_operator(self) -> Operator | None:
        parts = [labeller @ op._res for labeller, op in self._terms_with_data()]
        if not parts:
            return None
        if (misfits := Sum(parts)).domain is self._domain:
            return misfits
        return misfits @ PartialExtractor(self._domain, misfits.domain)

    def _root_of_data_metric(self, x: AnyField) -> LinearOperator:
        blocks = [
            labeller @ op._sqrt_data_metric_at(x.extract(op.domain)) @ labeller.adjoint
            for labeller, op in self._terms_with_data()
        ]
        return SumOperator.make(blocks, [False] * len(blocks))

    def normalized_residual(self, x: Any) -> Any:
        self._check_operand(x, self._domain)
        residuals = (op.normalized_residual(x.extract(op.domain)) for op in self._ops)
        return MultiField.from_dict(side_by_side(self._labels(), residuals))

    def residual(self, x: AnyField) -> Any:
        self._check_operand(x, self._domain)
        residuals = (op.residual(x.extract(op.domain)) for op in self._ops)
        return MultiField.from_dict(side_by_side(self._labels(), residuals))

    def get_transformation(self) -> tuple[Any, Any]:
        parts = [current_transformation(op) for op in self._ops]
        return stacked_transformations(self._labels(), parts)

    def _mock_data(self, x: Any, factor: float) -> Any:
        draws = (op._mock_data(x.extract(op.domain), factor) for op in self._ops)
        return MultiField.from_dict(side_by_side(self._labels(), draws))

    def fingerprint_arrays(self) -> Iterator[np.ndarray]:
        for op in self._ops:
            yield from op.fingerprint_arrays()

    def _as_terms(self) -> Sequence[Operator]:
        return self._ops

    def _from_terms(self, terms: Sequence[Operator]) -> Operator:
        groups = _groups_by_domain(self._ops)
        ops = list(cast(Sequence[LikelihoodEnergyOperator], terms))
        if [*itertools.chain(*_groups_by_domain(ops))] != [*itertools.chain(*groups)]:
            # Terms on one domain draw their noise together, and a seed must keep its samples.
            for group in groups:
                whole = domain_union(ops[i].domain for i in group)
                for i in group:
                    ops[i] = ops[i]._chained_after(PartialExtractor(whole, ops[i].domain))
        return LikelihoodSum(ops)

    def __repr__(self) -> str:
        return tree_repr("Sum of likelihoods", self._ops)


def _groups_by_domain(ops: Sequence[Operator]) -> list[list[int]]:
    groups: dict[object, list[int]] = {}
    for i, op in enumerate(ops):
        groups.setdefault(op.domain, []).append(i)
    return list(groups.values())
