"""An energy averaged over standard normal draws of some of its keys."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...algebra.linear_operator import EndomorphicOperator
from ...algebra.operator import is_operator
from ...base import random
from ...base.checks import check_integer, check_type, describe
from ...base.dtypes import inexact, to_real
from ...domains.domain_tuple import SCALAR
from ...domains.multi_domain import MultiDomain, check_same_domain
from ...fields.multi_field import MultiField, arrays_of
from ...solvers.adapter import EnergyAdapter
from ...solvers.energy import Energy
from ...solvers.vectors import device_of
from .. import ranks


def real_draw_like(domain: Any, model: Any) -> Any:
    """A standard normal MultiField with the device and the precision of the field `model`."""
    dtype = to_real(inexact(np.result_type(*(array.dtype for array in arrays_of(model)))))
    return MultiField.from_random(domain).astype(dtype).at(device_of(model))


def _with_draw(op: Any, draw: MultiField, position: MultiField, **options: bool) -> Any:
    # All draws go through the same operator, so it is compiled once.
    return EnergyAdapter(MultiField.union([position, draw]), op, draw.keys(), **options)


def _pair_sum(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, a, b))


class _AverageMetric(EndomorphicOperator):
    recordable = False

    def __init__(self, energy: "StochasticEnergyAdapter") -> None:
        self._energy, self._domain = energy, energy.position.domain
        self._capability = self.TIMES | self.ADJOINT_TIMES

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        return self._energy.apply_metric(x)


class StochasticEnergyAdapter(Energy):
    """An Energy that averages ``op(position, ξ)`` over fixed standard normal draws ``ξ``.

    Build it with `make`.
    """

    def __init__(
        self,
        position: Any,
        op: Any,
        keys: Any,
        local_ops: Any,
        n_samples: int,
        comm: Any,
        nanisinf: bool,
        noise: Any,
        _callingfrommake: bool = False,
    ) -> None:
        if not _callingfrommake:
            raise NotImplementedError("build it with StochasticEnergyAdapter.make")
        super().__init__(position)
        self._objective, self._keys, self._terms, self._draws = op, keys, local_ops, noise
        self._count, self._comm, self._nanisinf = n_samples, comm, nanisinf

    @staticmethod
    def make(
        position: Any,
        op: Any,
        sampling_keys: Iterable[str],
        n_samples: int,
        mirror_samples: bool,
        comm: Any = None,
        nanisinf: bool = False,
    ) -> "StochasticEnergyAdapter":
        """Return the energy that averages `op` over `n_samples` draws of its `sampling_keys`.

        `position` has the other keys of `op`. `mirror_samples` adds the negative of each draw. With
        `comm`, the MPI ranks share the draws. `nanisinf` turns a NaN energy into infinity.
        """
        check_type("position", position, MultiField)
        if not is_operator(op) or not isinstance(op.domain, MultiDomain):
            raise TypeError(f"op must be an operator on a MultiDomain, got {describe(op)}")
        check_same_domain("the output of op", op.target, SCALAR)
        keys = sorted({sampling_keys} if isinstance(sampling_keys, str) else set(sampling_keys))
        if any(key not in op.domain or key in position for key in keys):
            raise ValueError(
                f"sampling_keys must be keys of op, {list(op.domain)}, that position lacks,"
                f" got {keys}"
            )
        free = op.domain.subset(key for key in op.domain if key not in keys)
        check_same_domain("position", position.domain, free)
        seeds = random.spawn_sseq(check_integer("n_samples", n_samples, 1))
        draws = []
        for index in ranks.local_range(len(seeds), comm):
            with random.PrivateContext(seeds[index]):
                draw = real_draw_like(op.domain.subset(keys), position)
            draws += [draw, -draw] if mirror_samples else [draw]
        terms = [functools.partial(_with_draw, op, draw) for draw in draws]
        count = len(seeds) * (2 if mirror_samples else 1)
        energy = StochasticEnergyAdapter(
            position, op, keys, terms, count, comm, nanisinf, draws, True
        )
        energy._owners = [share * count // len(seeds) for share in ranks.shares(len(seeds), comm)]
        return energy

    _owners: list[int]

    def at(self, position: Any) -> "StochasticEnergyAdapter":
        """Return the energy at another position, with the same draws."""
        check_same_domain("position", position.domain, self.position.domain)
        shared = self._objective, self._keys, self._terms, self._count, self._comm, self._nanisinf
        energy = StochasticEnergyAdapter(position, *shared, self._draws, True)
        energy._owners = self._owners
        return energy

    def resample_at(self, position: Any) -> "StochasticEnergyAdapter":
        """Return the energy at another position, with the same number of new draws.

        The new draws are independent, and not mirrored.
        """
        return self.make(
            position, self._objective, self._keys, self._count, False, self._comm, self._nanisinf
        )

    def samples(self) -> list[MultiField]:
        """The draws of this rank."""
        return list(self._draws)

    def _average(self, items: Iterable[tuple[Any, ...]], like: Any) -> list[Any]:
        totals = ranks.ordered_reduce(_pair_sum, items, self._owners, self._comm, like)
        return [total / self._count for total in totals]

    @functools.cached_property
    def _value_and_gradient(self) -> list[Any]:
        position = self.position
        energies = (term(position, nanisinf=self._nanisinf) for term in self._terms)
        items = ((float(e.value), e.gradient) for e in energies)
        return self._average(items, position)

    @functools.cached_property
    def _metrics(self) -> list[Any]:
        metrics = [term(self.position, want_metric=True).metric for term in self._terms]
        if any(metric is None for metric in metrics):
            raise ValueError("op must have a metric for this, got an operator without one")
        return metrics

    @property
    def value(self) -> float:
        """The value, averaged over the draws."""
        return self._value_and_gradient[0]

    @property
    def gradient(self) -> Any:
        """The gradient, averaged over the draws."""
        return self._value_and_gradient[1]

    @property
    def metric(self) -> Any:
        """The metric, averaged over the draws."""
        return _AverageMetric(self)

    def apply_metric(self, x: Any) -> Any:
        """Apply the averaged metric to `x`."""
        items = ((metric(x),) for metric in self._metrics)
        return self._average(items, x)[0]
