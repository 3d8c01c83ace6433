"""Partly centred coordinates, in which excitations and their amplitudes are nearly independent.

For a field ``a(θ) · xi`` whose modes the data weigh by ``c``, the posterior of ``xi`` at a fixed
``θ`` has the variance ``1 / (1 + a² c)``, and a mean that goes as ``a / (1 + a² c)``. So around an
anchor ``m``, with ``s = a(θ) / a(m)``, ``w = a² c / (1 + a² c)`` and ``ρ² = 1 / (1 − w + w s²)``,

    xi = m s ρ² + ρ (u − m)

leaves the posterior of ``u`` the same for all ``θ``. Any ``w`` and ``m`` give valid coordinates.

A frame is a MultiField with the arrays that fix them.
"""

import functools
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...algebra.blocks import diagonal_of
from ...algebra.constants import value_of
from ...algebra.keys import FieldAdapter, PartialExtractor
from ...algebra.linear_combinations import SumOperator, identity
from ...algebra.linear_operator import LinearOperator
from ...algebra.linearization import Linearization
from ...fields.field import Field
from ...fields.multi_field import MultiField
from .structure import Scaled, Structure


class Anchor(NamedTuple):
    """The part of a frame that belongs to one key."""

    #: ``m``: as much of the mean as the data can explain.
    mean: Field
    #: ``w``. A tiny one is lost in ``1 − w``, although a sample's ``s`` can make it count.
    share_fixed: Field
    #: ``1 − w``: the share of the prior's variance that the data leave.
    share_left: Field
    #: ``1 / a(m)``, and zero where the amplitude is.
    reciprocal: Field
    #: ``w m²``: what the metric says about ``ln a``, which is half of what the data do.
    information: Field

    @staticmethod
    def of(frame: MultiField, key: str) -> "Anchor":
        return Anchor(*(frame[f"{name} {key}"] for name in Anchor._fields))

    def entries(self, key: str) -> dict[str, Field]:
        """Its fields under their keys in a frame."""
        return {f"{name} {key}": field for name, field in zip(self._fields, self)}

    @property
    def coupling(self) -> Field:
        """``w m``: by how much the metric makes ``xi`` fall when ``ln a`` rises."""
        return self.share_fixed * self.mean


def ratio_at(own: Scaled, anchor: Anchor, y: Any) -> Any:
    """``s``, which is one where the amplitude is zero at the anchor."""
    amplitude = own.amplitude(PartialExtractor(value_of(y).domain, own.amplitude.domain)(y))
    is_zero = anchor.reciprocal._each_array(lambda values: (values == 0).astype(values.dtype))
    return amplitude * anchor.reciprocal + is_zero


def joined(parts: list[Any]) -> Any:
    """MultiFields with different keys as one, or the same for their Linearizations."""
    return (
        MultiField.union(parts) if parts[0].jac is None else functools.reduce(operator.add, parts)
    )


def _ratio_key(own: Scaled) -> str:
    return f"amplitude ratio of {own.key}"


def with_ratios(structure: Structure, frame: MultiField, y: Any) -> Any:
    """`y`, with a further key that holds ``s`` for each of the excitations."""
    if not structure:
        return y
    ratios = (ratio_at(own, Anchor.of(frame, own.key), y) for own in structure)
    return joined([y, *(s.ducktape_left(_ratio_key(own)) for own, s in zip(structure, ratios))])


def _excitations(ratio: Any, pull: Any, offset: Any, anchor: Anchor) -> tuple[Any, Any]:
    """``(s ρ pull + offset) ρ`` and ``−ln ρ``.

    The chain rule would give the Jacobians several terms for ``s``, and keep an array for each.
    """
    (s, m, d), weight = map(value_of, (ratio, pull, offset)), anchor.share_fixed
    gain = s * weight * s + anchor.share_left
    rho, log = gain.sqrt().reciprocal(), 0.5 * gain.log()
    xi, square = (s * rho * m + d) * rho, rho * rho
    if ratio.jac is None:
        return xi, log
    of_log = weight * s * square
    change = ratio * (m * square - of_log * (xi + s * square * m)) + offset * rho
    if pull.jac is not None:
        change = change + pull * (s * square)
    return ratio.new(xi, change.jac), ratio.new(log, (ratio * of_log).jac)


def latent(
    structure: Structure, frame: MultiField, given: Any, moved: Mapping[str, tuple[Any, Any]] = {}
) -> tuple[Any, list[Any]]:
    """The latent position, and ``−ln ρ`` for each of the excitations.

    `given` is a MultiField or a Linearization of the coordinates `with_ratios`. For excitations
    whose ``m`` and ``c`` depend on other keys, `moved` has ``m`` there, and the root of the factor
    by which ``c`` has grown.
    """
    if not structure:
        return given, []
    domain = value_of(given).domain
    used = {key for own in structure for key in (own.key, _ratio_key(own))}
    others = domain.subset(key for key in domain if key not in used)
    parts, logs = [PartialExtractor(domain, others)(given)], []
    for own in structure:
        anchor, ratio = Anchor.of(frame, own.key), given[_ratio_key(own)]
        mean, root = moved.get(own.key, (anchor.mean, None))
        ratio, pull = (ratio, mean) if root is None else (ratio * root, root * mean)
        xi, log = _excitations(ratio, pull, given[own.key] - mean, anchor)
        parts.append(xi.ducktape_left(own.key))
        logs.append(log)
    return joined(parts), logs


def relative_changes(structure: Structure, frame: MultiField, y: Linearization) -> list[Any]:
    """For each of the excitations: the map from a step to the change of ``ln a``."""
    return [ratio_at(own, Anchor.of(frame, own.key), y).jac for own in structure]


def sum_of(terms: list[LinearOperator]) -> Any:
    return SumOperator.make(terms, [False] * len(terms))


def shear(structure: Structure, frame: MultiField, y: Linearization) -> Any:
    """The linear map that adds to a step what the metric expects of the excitations."""
    terms = [
        FieldAdapter(own.amplitude.target, own.key).adjoint
        @ diagonal_of(-Anchor.of(frame, own.key).coupling)
        @ change
        for own, change in zip(structure, relative_changes(structure, frame, y))
    ]
    return sum_of([identity(y.domain), *terms])
