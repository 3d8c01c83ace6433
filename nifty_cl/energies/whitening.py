"""How a residual depends on the data that a model subtracts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..algebra.constants import Adder, ConstantOperator, FieldConstant
from ..algebra.keys import PartialExtractor
from ..algebra.linear_operator import LinearOperator
from ..algebra.nonlinear import PointwiseOperator, Reciprocal, Sum
from ..algebra.operator import Operator
from ..algebra.structural import Imaginizer
from ..algebra.types import AnyDomain
from ..backends.protocol import Backend
from ..base.origin import is_built_in
from ..fields.multi_field import AnyField, arrays_of
from ..objectives.compiled_operator import uncompiled
from .probes import UnknownDensity, agree, backend_of, field_of, flat, own_rng, pieces

# How likely a part of a model holds the data. Among summands, the likeliest counts.
_NO_DATA, _NUMBER, _UNSEEN, _FIELD = range(4)


class _Source(NamedTuple):
    """A part of a model, from whose output on `domain` only linear `steps` lead to the residual."""

    rank: int
    domain: AnyDomain
    steps: tuple[Operator, ...]
    #: The data are added right here, and not somewhere within.
    is_plain: bool = False
    is_complex: bool = False


def _rank(op: Operator) -> int:
    op = uncompiled(op)
    if type(op) is Adder:
        return _FIELD if isinstance(op._term, FieldConstant) else _NUMBER
    if type(op) is ConstantOperator:
        return _FIELD
    if isinstance(op, LinearOperator | PointwiseOperator | Reciprocal):
        return _NO_DATA
    if is_built_in(type(op), "models"):
        return _NO_DATA
    return max(map(_rank, op._as_row() or op._as_terms()), default=_UNSEEN)


def _sources(row: list[Operator], steps: tuple[Operator, ...]) -> Iterator[_Source]:
    """Go back through operators in a row, the last of which is followed by `steps`."""
    while row:
        op = uncompiled(row.pop())
        if type(op) is Adder or type(op) is ConstantOperator:
            data = op._given_term if isinstance(op, Adder) else op._constant.field
            kinds = arrays_of(data) if isinstance(data, AnyField) else [np.asarray(data)]
            is_complex = any(values.dtype.kind == "c" for values in kinds)
            yield _Source(_rank(op), op.target, steps, True, is_complex)
            return
        if type(op) is Sum:
            for term in op._ops:
                whole = term.target is op.target
                padding = () if whole else (PartialExtractor(op.target, term.target).adjoint,)
                yield from _sources([*row, term], (*padding, *steps))
            return
        if links := op._as_row():
            row += links
        elif isinstance(op, LinearOperator) and not isinstance(op, Imaginizer):
            if not row:
                yield _Source(_NO_DATA, op.target, steps)
            steps = (op, *steps)
        else:
            yield _Source(max(map(_rank, [*row, op])), op.target, steps)
            return


def _gains(source: _Source, backend: Backend) -> np.ndarray:
    """For each residual |∂ residual / ∂ datum|: 0 if it is not reached, NaN if that is unknown."""

    def response(vector: np.ndarray) -> np.ndarray:
        x = field_of(source.domain, pieces(source.domain, vector), backend)
        for step in source.steps:
            x = step.force(x)
        return flat(x)

    size = source.domain.size
    probe = own_rng().uniform(1, 2, size)
    answer = response(probe)
    reached = answer != 0
    if source.rank == _NO_DATA:  # The data are zeros, in the units of the residual.
        return reached * 1.0
    unknown = np.where(reached, np.nan, 0.0)
    gains = response(np.ones(size))
    if not source.is_plain or not np.array_equal(gains != 0, reached):
        return unknown
    # Each residual must come from one datum, whose index this probe tells, and no two from one.
    origins = (response(np.arange(size, dtype=float))[reached] / gains[reached]).real
    origins = np.clip(np.rint(origins), 0, size - 1).astype(int)
    expected = gains[reached] * probe[origins]
    if len(np.unique(origins)) < len(origins) or not agree(
        answer[reached], expected, abs(expected)
    ):
        return unknown
    if source.is_complex and not agree(abs(response(1j * probe)), abs(answer), abs(answer)):
        return np.full(len(answer), np.nan)
    return abs(gains)


def data_gains(model: Operator, residual: AnyField) -> np.ndarray:
    """|∂ residual / ∂ datum| for each entry of `residual`, an output of `model`; 0 if masked.

    The data are what the model adds last.
    """
    size = residual.domain.size
    ranks, gains = np.full(size, -1), np.zeros(size)
    for source in _sources([model], ()):
        found = _gains(source, backend_of(residual))
        tied = (found != 0) & (ranks == source.rank)
        better = (found != 0) & (ranks < source.rank)
        gains[tied & ~np.isclose(found, gains, atol=0)] = np.nan
        gains[better], ranks[better] = found[better], source.rank
    if np.isnan(gains).any() or flat(residual)[gains == 0].any():
        raise UnknownDensity(
            "its input is a residual, and the model does more to it than to mask it and to"
            " multiply it by fixed numbers after the data are subtracted. Subtract the data with an"
            " Adder, followed only by such steps; infer a noise level with"
            " VariableCovarianceGaussianEnergy"
        )
    return gains
