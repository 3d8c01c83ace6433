"""Finding the excitations in a model, with the keys that scale them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...algebra.excitations import Excitations
from ...algebra.operator import Operator, is_operator
from ...arrays.indexing import IndexMap
from ...base.checks import check_type, describe
from ...base.notes import Notes
from ...domains.multi_domain import MultiDomain, check_same_domain
from ...objectives.references import reachable


class Scaled(NamedTuple):
    """Checked `Excitations`, with their shells numbered from zero."""

    key: str
    amplitude: Operator
    shells: IndexMap | None


Structure = tuple[Scaled, ...]

# Programs are kept by the identity of the amplitudes, so a model is asked only once.
_known: Notes[Structure] = Notes()


def numbered(labels: np.ndarray) -> IndexMap:
    """The map from each entry to the number of its label."""
    distinct, index = np.unique(labels, return_inverse=True)
    return IndexMap(index.reshape(-1), len(distinct))


def _checked(owner: Operator, claim: object) -> Scaled:
    name = f"{type(owner).__name__}.excitations()"
    key, amplitude, shells = check_type(f"each item of {name}", claim, Excitations)
    if not (isinstance(owner.domain, MultiDomain) and key in owner.domain):
        raise ValueError(f"key in {name} must be a key of the operator's domain, got {key!r}")
    if not (is_operator(amplitude) and isinstance(amplitude.domain, MultiDomain)):
        raise TypeError(
            f"amplitude in {name} must be an operator on latent keys, got {describe(amplitude)}"
        )
    if key in amplitude.domain:
        raise ValueError(f"amplitude in {name} must not depend on its own key, got {key!r}")
    check_same_domain(f"the output of amplitude in {name}", amplitude.target, owner.domain[key])
    if shells is None:
        return Scaled(key, amplitude, None)
    labels, shape = np.asarray(shells), owner.domain[key].shape
    if labels.shape != shape or labels.dtype.kind not in "iu":
        raise ValueError(
            f"shells in {name} must be integers of shape {shape}, got {describe(labels)}"
        )
    return Scaled(key, amplitude, numbered(labels))


def _claims(model: Operator) -> Iterator[Scaled]:
    for op in filter(is_operator, reachable([model]).values()):
        if callable(getattr(type(op), "excitations", None)):
            yield from (_checked(op, claim) for claim in op.excitations())  # type: ignore[attr-defined]


def _is_latent(own: Scaled, domain: MultiDomain) -> bool:
    """False for a prior whose input comes from other operators."""
    needed = {own.key: own.amplitude.target, **dict(own.amplitude.domain.items())}
    return all(key in domain and domain[key] is part for key, part in needed.items())


def structure_of(model: Operator) -> Structure:
    """The excitations among the keys of `model`, sorted. None of them scales another."""
    if None not in (known := _known.on(model)):
        claims = {own.key: own for own in _claims(model) if _is_latent(own, model.domain)}
        scaling = {key for own in claims.values() for key in own.amplitude.domain}
        known[None] = tuple(claims[key] for key in sorted(claims) if key not in scaling)
    return known[None]
