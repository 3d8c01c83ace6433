"""Checks of a likelihood and of a start, which name the term that is at fault."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import numpy as np

from ...algebra.linearization import Linearization
from ...algebra.operator import Operator, is_operator
from ...base import config
from ...base.checks import describe
from ...base.log import logger
from ...domains.domain_tuple import SCALAR
from ...domains.multi_domain import MultiDomain, check_same_domain
from ...energies.densities import terms_of
from ...energies.hamiltonian import StandardHamiltonian
from ...fields.multi_field import MultiField
from ...objectives.energy import complex_where
from ...objectives.user_code import guarded
from ..driver.position import Placement, check_position
from ..samples.residual_list import ResidualSampleList
from ..samples.sample_list import SampleListBase
from .result import ChainSampleList
from .start import Kind


def compiling() -> AbstractContextManager[None]:
    """Chains repay compiling any model. A ``compile_min_size`` that the user has set holds."""
    is_chosen = config.is_chosen("compile_min_size")
    return nullcontext() if is_chosen else config.override(compile_min_size=0)


def check_likelihood(likelihood: Any) -> None:
    if not is_operator(likelihood) or likelihood.target is not SCALAR:
        raise TypeError(f"likelihood must be an energy operator, got {describe(likelihood)}")
    if isinstance(likelihood, StandardHamiltonian):
        raise TypeError(
            "likelihood must not include the prior, got a StandardHamiltonian;"
            " pass its likelihood_energy"
        )
    if not (isinstance(likelihood.domain, MultiDomain) and likelihood.domain.size):
        raise TypeError(
            f"likelihood must be defined on a MultiDomain with unknowns, got {likelihood.domain};"
            ' give its input a key with .ducktape("xi")'
        )


def _given(name: str, start: Any) -> tuple[MultiField, Kind]:
    if start is None:
        return MultiField.from_dict({}), "drawn"
    if isinstance(start, ChainSampleList) and start.anchor is not None:
        return start.anchor, "fitted"
    if isinstance(start, ResidualSampleList):
        return start.mean, "fitted"
    if isinstance(start, SampleListBase) and start.n_samples:
        return next(start.iterator()), "given"
    if isinstance(start, MultiField):
        return start, "given"
    raise TypeError(
        f"{name} must be a list with samples, a MultiField or None, got {describe(start)}"
    )


def first_position(
    likelihood: Operator, name: str, start: Any, device_id: Any, dtype: Any
) -> tuple[MultiField, Kind]:
    """The position that the argument `name` stands for, and its kind for `start_at`."""
    position, kind = _given(name, start)
    if start is not None:
        check_same_domain(name, check_position(name, position).domain, likelihood.domain)
    if isinstance(device_id, dict):
        raise TypeError(f"device_id must be one device for all keys, got {device_id}")
    if device_id is None:
        device_id = max((own.device_id for own in position.values()), default=-1)
    domain = likelihood.domain
    return Placement(device_id, dtype).completed(position, domain, domain.keys()), kind


def _check_term(label: str, term: Operator, position: MultiField) -> None:
    x = position.extract(term.domain)
    if not np.isfinite(value := guarded(term, x).val.item()):
        raise ValueError(
            f"the likelihood must be finite at the start, got {value} for {label}. Check its data"
            " and the range of its model, or start from a position where it is finite"
        )
    try:
        result = guarded(term, Linearization.make_var(x))
        if not isinstance(result, Linearization):
            raise TypeError(f"it returned {describe(result)} for a Linearization")
        length = result.gradient.norm()
    except Exception as error:
        raise TypeError(
            f"the likelihood must have a gradient, but {label} has none: {error}. Make its"
            " operators handle a Linearization, or write them as a NumpyOperator"
        ) from error
    if not np.isfinite(length):
        raise ValueError(
            f"the likelihood's gradient must be finite at the start, got {length} for {label}"
        )


def checked_position(likelihood: Operator, position: MultiField) -> MultiField:
    """`position`, complex wherever the gradient is. The value and the gradient must be finite."""
    with np.errstate(all="ignore"):
        for label, term in terms_of(likelihood):
            _check_term(label, term, position)
        gradient = guarded(likelihood, Linearization.make_var(position)).gradient
    widened = cast(MultiField, complex_where(position, gradient))
    if keys := [key for key, own in position.items() if own.dtype != widened[key].dtype]:
        logger.warning(
            f"The keys {keys} become complex, because the model's gradient is. If they are meant to"
            " be real, begin the model with a Realizer."
        )
    return widened
