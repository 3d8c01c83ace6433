"""The linear systems of a frame: their metrics, preconditioners and right sides."""

from collections.abc import Callable, Collection, Mapping
from typing import cast

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...arrays.any_array import AnyArray
from ...fields.constructors import random_like
from ...fields.multi_field import AnyField, MultiField, arrays_of, from_arrays
from ...fields.packing import as_whole
from ...objectives.energy import in_precision_of
from ...objectives.flat_operator import FlatOperator
from ...objectives.function import ModelFunction
from ...objectives.objective import Objective
from ...objectives.sampled import Residuals, SampledObjective
from .frame import Frame, on_keys
from .functions import (
    AmplitudeMetric,
    AmplitudeRemainder,
    FalsePull,
    FrameMetric,
    Remainder,
    Source,
)
from .low_rank import DiagonalPlusLowRank, LowRank, leading_eigenpairs

_RANK_PER_FIELD, _HIGHEST_RANK = 32, 96
# The full weights overcorrect in gaps. With this power of them, no problem that was tried took
# more than 1.5 times the steps of the best power, or of no preconditioner.
_TRUST = 0.75
# In last places of one: a smaller eigenvalue of the preconditioner would be lost in rounding.
_LEAST_EIGENVALUE = 1000
# The usual metric has half of the amplitudes' curvature at the anchor, and none of the samples'.
_SHARE_OF_SAMPLES = 0.75

#: Eigenvalues of the amplitudes' metric, and their vectors.
Eigenpairs = tuple[np.ndarray, AnyArray]


class _System:
    """A metric on some `keys` of a frame. Its functions take the `known` keys."""

    _metric_function: type[FrameMetric | AmplitudeMetric]
    _remainder_function: type[Remainder | AmplitudeRemainder]

    def __init__(self, frame: Frame, keys: Collection[str], known: Collection[str]) -> None:
        self.frame, self.keys = frame, frozenset(keys)
        mean, self.fixed = on_keys(frame.mean.extract_by_keys(known), keys)
        self.mean = as_whole(mean)
        self._function = self._metric_function(frame.likelihood, frame.structure)
        self.metric: FlatOperator = self.objective(self._function).metric_at(self.mean)
        self.packing = self.metric.packing

    def objective(self, function: ModelFunction, *more: MultiField) -> Objective:
        """A function of the coordinates on these keys, with `more` constants after the frame."""
        return Objective(function, self.fixed, [*self.frame.constants, *more])

    def averaged(self, function: ModelFunction, residuals: Residuals) -> Objective:
        """The mean of such a function over samples."""
        return SampledObjective(function, self.fixed, residuals, self.frame.constants)

    def remainder(self) -> Objective:
        """The non-linear part of what its metric is made from; see `Remainder`."""
        function = self._remainder_function(self.frame.likelihood, self.frame.structure)
        return self.objective(function, self.mean)

    def _by_key(self, function: Callable[[str, AnyArray], AnyArray]) -> MultiField:
        """The real field of ``function(key, ones)``."""
        ones = ((key, np.ones_like(part.val.real)) for key, part in self.mean.items())
        return from_arrays(
            self.mean.domain, (function(k, own).astype(own.dtype) for k, own in ones)
        )

    def _packed(self, diagonal: MultiField) -> AnyArray:
        pairs = zip(arrays_of(diagonal), self.packing.dtypes)
        arrays = (own * (1 + 1j) if dtype.kind == "c" else own for own, dtype in pairs)
        return self.packing.pack(from_arrays(diagonal.domain, arrays))

    def _inverse_weight(self, key: str, ones: AnyArray, stiffness: float = 0.0) -> AnyArray:
        if (weight := self.frame.weights.get(key)) is None:
            return ones
        inverse = (1 + weight / (1 + stiffness)) ** -_TRUST / (1 + stiffness)
        return np.maximum(inverse, np.finfo(ones.dtype).tiny)

    def _low_rank(self, keys: Collection[str], vectors: AnyArray, values: np.ndarray) -> LowRank:
        dtype, backend = self.packing.dtype, self.packing.backend
        arrays = (own.astype(dtype).at(backend, False) for own in (vectors, AnyArray(values)))
        return LowRank(self.packing.spans_of(keys), *arrays)

    def inverse(self, keys: Collection[str], pairs: Eigenpairs | None) -> LinearOperator:
        """An approximate inverse, given the eigenpairs of the metric on `keys`."""
        low_rank, least = None, _LEAST_EIGENVALUE * np.finfo(self.packing.dtype).eps
        if pairs is not None:
            low_rank = self._low_rank(keys, pairs[1], np.maximum(1 / pairs[0], least) - 1)
        return DiagonalPlusLowRank(
            self.packing, self._packed(self._by_key(self._inverse_weight)), low_rank
        )


class AmplitudeSystem(_System):
    """The keys that scale excitations, as if those were integrated out. It takes no transforms."""

    _metric_function, _remainder_function = AmplitudeMetric, AmplitudeRemainder

    def __init__(self, frame: Frame, keys: Collection[str]) -> None:
        super().__init__(frame, keys, frame.scaling_keys)

    def eigenpairs(self, residuals: Residuals | None = None) -> Eigenpairs:
        """The leading ones of its metric, or of that metric's mean over samples."""
        metric = self.metric
        if residuals is not None:
            metric = self.averaged(self._function, residuals).metric_at(self.mean)
        rank = min(self.packing.size, _RANK_PER_FIELD * len(self.frame.structure), _HIGHEST_RANK)
        values, vectors = leading_eigenpairs(metric, rank)
        return np.maximum(values, 1), vectors

    def false_pull(self, residuals: Residuals) -> MultiField:
        """The mean of `FalsePull` over samples."""
        frame = self.frame
        fixed = frame.mean.extract_by_keys((frame.scaled_keys | frame.scaling_keys) - self.keys)
        constants = [frame.arrays, frame.mean.extract_by_keys(frame.scaled_keys)]
        function = FalsePull(frame.likelihood, frame.structure)
        objective = SampledObjective(function, fixed, residuals, constants)
        return cast(MultiField, objective.output_at("gradient", self.mean))


class System(_System):
    """The whole model, of which `keys` vary."""

    _metric_function, _remainder_function = FrameMetric, Remainder

    def __init__(self, frame: Frame, keys: Collection[str]) -> None:
        super().__init__(frame, keys, frame.mean.keys())

    def amplitudes(self, frame: Frame) -> AmplitudeSystem | None:
        """The system in `frame` of those of its keys that scale excitations."""
        pairs = zip(self.mean.domain, self.packing.dtypes)
        keys = [key for key, dtype in pairs if key in self.frame.scaling_keys and dtype.kind == "f"]
        return AmplitudeSystem(frame, keys) if self.mean.extract_by_keys(keys).size else None

    def within(
        self, keys: Collection[str], stiffness: Mapping[str, float]
    ) -> tuple[LinearOperator, LinearOperator, MultiField]:
        """For a fit of `keys` alone, with a further prior weight on some of them.

        Returns the metric, a preconditioner that keeps a solve on `keys`, and those weights.
        """
        extra = self._by_key(lambda key, ones: stiffness.get(key, 0.0) * ones)
        inverse = self._by_key(
            lambda key, ones: (
                self._inverse_weight(key, ones, stiffness.get(key, 0.0)) * (key in keys)
            )
        )
        return (
            DiagonalPlusLowRank(self.packing, self._packed(extra), None, self.metric),
            DiagonalPlusLowRank(self.packing, self._packed(inverse), None),
            extra,
        )

    def with_curvature(self, keys: Collection[str], pairs: Eigenpairs) -> LinearOperator:
        """The metric, plus what the samples add to the amplitudes' curvature."""
        low_rank = self._low_rank(keys, pairs[1], _SHARE_OF_SAMPLES * (pairs[0] - 1))
        return DiagonalPlusLowRank(
            self.packing, self._packed(0 * self.mean.real), low_rank, self.metric
        )

    def source(self) -> AnyField:
        """A sample of the metric. It draws the prior's noise first, and then the data's."""
        frame, mean = self.frame, self.mean
        usual = random_like(mean) + frame.data_noise(self.keys)
        if not frame.structure:
            return in_precision_of(usual, mean)
        noises = usual, random_like(mean.extract_by_keys(frame.scaled_keys))
        objective = self.objective(Source(frame.likelihood, frame.structure), *noises)
        return objective.output_at("value", mean)
