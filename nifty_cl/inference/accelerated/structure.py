"""Finding the excitations in a model, with the keys that scale them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...algebra.constants import value_of
from ...algebra.excitations import Excitations
from ...algebra.interception import intercepted_call
from ...algebra.keys import FieldAdapter
from ...algebra.linear_combinations import SumOperator
from ...algebra.operator import Operator, is_operator
from ...arrays.indexing import IndexMap
from ...base import random
from ...base.checks import check_type, describe
from ...base.notes import Notes
from ...domains.multi_domain import MultiDomain, check_same_domain
from ...fields.multi_field import MultiField
from ...objectives.compiled_operator import without_compiler
from ...objectives.references import reachable
from ...objectives.user_code import apply_locked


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


def _has_hook(item: object) -> bool:
    return is_operator(item) and callable(getattr(type(item), "excitations", None))


def _renamed(own: Scaled, names: dict[str, str]) -> Scaled | None:
    """The claim in terms of latent keys. None if other operators compute some of its input."""
    inner = own.amplitude.domain
    if not {own.key, *inner} <= names.keys() or names[own.key] in map(names.get, inner):
        return None
    if all(names[key] == key for key in inner):
        return own._replace(key=names[own.key])
    moves = [FieldAdapter(part, names[key]).ducktape_left(key) for key, part in inner.items()]
    amplitude = own.amplitude @ SumOperator.make(moves, [False] * len(moves))
    return Scaled(names[own.key], amplitude, own.shells)


def _claims(model: Operator, position: MultiField) -> list[Scaled]:
    """Evaluate the model once, and see which latent keys reach the operators with claims."""
    position = position._each_array(lambda values: values.copy())
    keys = {id(part._val): key for key, part in position.items()}
    found: list[Scaled | None] = []

    def watched(op: Any, apply: Any, args: Any, kwargs: Any) -> Any:
        if _has_hook(op):
            given = value_of((*args, *kwargs.values())[0])
            parts = given.items() if isinstance(given, MultiField) else ()
            names = {name: keys[id(part._val)] for name, part in parts if id(part._val) in keys}
            claims = check_type(
                f"the result of {type(op).__name__}.excitations()", op.excitations(), Iterable
            )
            found.extend(_renamed(_checked(op, claim), names) for claim in claims)
        own = apply if op._is_thread_safe else lambda _, *a, **k: apply_locked(op, apply, a, k)
        return without_compiler(op, own, args, kwargs)

    with random.PrivateContext(0), np.errstate(all="ignore"):
        intercepted_call(watched, model, position)
    return [own for own in found if own is not None]


def structure_of(model: Operator, position: MultiField) -> Structure:
    """The excitations among the keys of `model`, sorted. None of them scales another."""
    if None not in (known := _known.on(model)):
        has_hooks = any(map(_has_hook, reachable([model]).values()))
        claims = {own.key: own for own in (_claims(model, position) if has_hooks else ())}
        scaling = {key for own in claims.values() for key in own.amplitude.domain}
        known[None] = tuple(claims[key] for key in sorted(claims) if key not in scaling)
    return known[None]
