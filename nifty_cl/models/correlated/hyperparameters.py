"""The priors of a correlated field's few numbers, and how copies of the field share them."""

import copy
from typing import Any

import numpy as np

from ...arrays import AnyArray, DeviceConstant
from ...arrays.indexing import IndexMap, gather, scatter_add
from ...base.checks import describe
from ...base.errors import ArgumentError
from ...base.units import warn_of_unit
from ...domains import DomainTuple, UnstructuredDomain
from ..distributions import NormalTransform, lognormal_moments
from ..formula import Arrays, Formula


class Sharing:
    """Which of several models each of `total_N` copies uses. Zero copies mean a single field."""

    def __init__(self, total_N: int, dofdex: Any) -> None:
        index = np.zeros(total_N, int) if dofdex is None else np.asarray(dofdex)
        if index.shape != (total_N,):
            raise ValueError(f"dofdex must have total_N = {total_N} entries, got {dofdex!r}")
        if total_N and index.dtype.kind not in "iu":
            raise TypeError(f"dofdex must hold integers, got {dofdex!r}")
        if index.min(initial=0) < 0:
            raise ValueError(f"dofdex must number the models from 0 on, got {dofdex}")
        count = int(index.max(initial=0)) + 1  # A model that no copy uses keeps its prior.
        self.models = DomainTuple.make([UnstructuredDomain(count)] if total_N else [])
        self.copies = DomainTuple.make([UnstructuredDomain(total_N)] if total_N else [])
        one_each = np.array_equal(index, np.arange(total_N))
        self._table = None if one_each else IndexMap(index, count)

    def distribute(self, values: AnyArray) -> AnyArray:
        """From one row per model to one row per copy."""
        return values if self._table is None else gather(values, self._table, 0)

    def collect(self, values: AnyArray) -> AnyArray:
        """The adjoint of `distribute`."""
        return values if self._table is None else scatter_add(values, self._table, 0)


def _moments(name: str, prior: Any, shape: tuple[int, ...]) -> list[np.ndarray]:
    wanted = f"{name} must be a pair (mean, standard deviation)"
    if isinstance(prior, str | dict) or not np.iterable(prior):
        raise TypeError(f"{wanted}, got {describe(prior)}")
    warn_of_unit(prior, name)
    moments = [np.asarray(moment) for moment in prior]
    if len(moments) != 2:
        raise ArgumentError(f"{wanted}, got {len(moments)} entries: {describe(prior)}")
    if any(moment.dtype.kind not in "iuf" for moment in moments):
        raise TypeError(f"{wanted} of real numbers, got {describe(prior)}")
    if any(moment.size != 1 and moment.shape != shape for moment in moments):
        each = f" or arrays with one entry for each of the {shape[0]} models" if shape else ""
        raise ValueError(f"{wanted} of numbers{each}, got {describe(prior)}")
    if not all(np.isfinite(moment).all() for moment in moments):
        raise ValueError(f"{wanted} of finite numbers, got {describe(prior)}")
    return [moment.astype(float).reshape(-1) for moment in moments]


def _column(moment: np.ndarray) -> Any:
    return float(moment[0]) if moment.size == 1 else DeviceConstant(moment[:, None])


class Prior:
    """Maps a standard normal latent variable to a normal or lognormal one, for each model.

    Values are columns, of shape ``(1,)`` or ``(models, 1)``, so that they broadcast over bins.
    """

    def __init__(self, name: str, prior: Any, sharing: Sharing, *, lognormal: bool) -> None:
        self._lognormal, self._shape = lognormal, sharing.models.shape
        centre, width = _moments(name, prior, self._shape)
        if lognormal and min(centre.min(), width.min()) <= 0:
            raise ValueError(
                f"the mean and the standard deviation of {name} must be positive,"
                f" since it is lognormal, got {describe(prior)}"
            )
        if width.min() < 0:
            raise ValueError(
                f"the standard deviation of {name} must not be negative, got {describe(prior)}"
            )
        if lognormal:
            centre, width = lognormal_moments(centre, width, max(centre.size, width.size))
        self._moments = centre, width
        self._centre, self._width = _column(centre), _column(width)

    @property
    def typical_log(self) -> float:
        """For a lognormal parameter: the logarithm of its median, averaged over the models."""
        return float(self._moments[0].mean())

    def scaled(self, log_factor: float) -> "Prior":
        """A lognormal prior times ``exp(log_factor)``. Only the product has to fit a dtype."""
        other = copy.copy(self)
        other._moments = self._moments[0] + log_factor, self._moments[1]
        other._centre = _column(other._moments[0])
        return other

    def as_operator(self, key: str) -> Any:
        """The parameter of each model, as an operator of the latent variable `key`."""
        normal = NormalTransform(*self._moments, key, sum(self._shape))
        return normal.exp() if self._lognormal else normal

    @staticmethod
    def _like(moment: Any, x: AnyArray) -> Any:
        return moment.like(x) if isinstance(moment, DeviceConstant) else moment

    def normal(self, latent: AnyArray) -> AnyArray:
        """The parameter or, if it is lognormal, its logarithm."""
        return self.jvp(latent) + self._like(self._centre, latent)

    def value(self, latent: AnyArray) -> AnyArray:
        """The parameter."""
        return np.exp(self.normal(latent)) if self._lognormal else self.normal(latent)

    def jvp(self, change: AnyArray) -> AnyArray:
        """The change of the parameter or, if it is lognormal, of its logarithm."""
        return change.reshape((*self._shape, 1)) * self._like(self._width, change)

    def vjp(self, gradient: AnyArray) -> AnyArray:
        """The adjoint of `jvp`. It also takes one number per model that is not a column."""
        return self.jvp(gradient).reshape(self._shape)


class LognormalParameter(Formula):
    """The value of a lognormal `prior`, whose latent variable is `key`, for each copy."""

    def __init__(self, key: str, prior: Prior, sharing: Sharing) -> None:
        super().__init__({key: sharing.models}, [], sharing.copies)
        self._prior = self._stated_prior = prior
        self._sharing = sharing

    def scaled(self, log_factor: float) -> "LognormalParameter":
        """The parameter times ``exp(log_factor)``."""
        other = copy.copy(self)
        other._prior = self._prior.scaled(log_factor)
        return other

    @property
    def priors(self) -> dict[str, Any]:
        """The operator that gives the latent key its own units."""
        return {key: self._stated_prior.as_operator(key) for key in self._keys}

    def _evaluate(self, arguments: Arrays) -> AnyArray:
        column = self._sharing.distribute(self._prior.value(arguments[0]))
        return column.reshape(self._target.shape)

    def __repr__(self) -> str:
        return f"LognormalParameter({self._keys[0]!r})"
