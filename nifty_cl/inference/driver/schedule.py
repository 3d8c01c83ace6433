"""The arguments of `optimize_kl` that may change from one iteration to the next."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from ...algebra.operator import is_operator
from ...base import config, mpi
from ...base.checks import check_integer, check_type, describe
from ...domains.domain_tuple import SCALAR
from ...domains.multi_domain import MultiDomain
from ...objectives.compiled_operator import uncompiled
from ...solvers.controllers import AbsDeltaEnergyController, IterationController
from ...solvers.descent.newton import NewtonCG
from ...solvers.minimizer import Minimizer
from ...solvers.posterior import MeanNewtonCG, SamplingController

Bending = Literal["mgvi", "geovi", "auto"]
_SOLVER_TYPES = {
    "kl_minimizer": Minimizer,
    "sampling_iteration_controller": IterationController,
    "nonlinear_sampling_minimizer": Minimizer,
}


def default_minimizer() -> Minimizer:
    """Newton steps until two in a row gain less than 0.1, and at most 20."""
    return MeanNewtonCG(0.1, iteration_limit=20)


def default_sampling_controller() -> IterationController:
    """CG steps until three in a row gain less than 0.01 with little left, and at most 500."""
    return SamplingController(0.01, convergence_level=3, iteration_limit=500)


def default_sampling_minimizer() -> Minimizer:
    """Newton steps until two in a row gain less than 0.1, and at most 10."""
    return NewtonCG(AbsDeltaEnergyController(0.1, 2, 10))


def methods_of(pairs: int, bending: Bending) -> tuple[str, ...]:
    """The names of the methods that these arguments allow."""
    if not pairs:
        return ("MAP",)
    return {"mgvi": ("MGVI",), "geovi": ("geoVI",), "auto": ("MGVI", "geoVI")}[bending]


@dataclass(frozen=True)
class Settings:
    """The checked arguments of one iteration. Without samples it finds the posterior's maximum."""

    likelihood: Any
    n_samples: int
    minimizer: Minimizer
    sampling_controller: IterationController
    sampling_minimizer: Minimizer | None
    constants: list[str]
    point_estimates: list[str]
    comm: Any
    #: Whether the iteration starts, preconditions and stops by the model's structure. MAP is not.
    accelerated: bool
    #: The `method` in force. Unless `accelerated`, it is "geovi" exactly with `sampling_minimizer`.
    bending: Bending
    #: The names of the solver arguments that the user has passed.
    given: frozenset[str]

    @property
    def method(self) -> str:
        """One of "MAP", "MGVI" and "geoVI". "auto" counts as MGVI until it has bent a sample."""
        return methods_of(self.n_samples, self.bending)[0]

    @property
    def varying(self) -> set[str]:
        """The keys that are moved or sampled."""
        unsampled = self.point_estimates if self.n_samples else self.constants
        return set(self.likelihood.domain) - ({*self.constants} & {*unsampled})

    @property
    def solvers(self) -> list[object]:
        """The minimisers and controllers, with the parts that they hold."""
        minimizers = self.minimizer, self.sampling_minimizer
        names = "controller", "line_searcher"
        parts = [getattr(minimizer, name, None) for minimizer in minimizers for name in names]
        return [own for own in (*minimizers, self.sampling_controller, *parts) if own is not None]


def check_flag(name: str, value: Any) -> bool:
    """Return a truth value. Text is refused, because "False" would count as true."""
    if value is None or (isinstance(value, int | np.integer | np.bool_) and value in (0, 1)):
        return bool(value)
    raise TypeError(f"{name} must be True or False, got {describe(value)}")


def _check_likelihood(name: str, value: Any) -> Any:
    if not is_operator(value) or value.target is not SCALAR:
        raise TypeError(
            f"{name} must be an energy, such as GaussianEnergy(data) @ model, got {describe(value)}"
        )
    if not isinstance(value.domain, MultiDomain):
        raise TypeError(
            f"{name} must have a MultiDomain as its domain, got {value.domain};"
            " name its input with .ducktape(key)"
        )
    return value


def _check_keys(name: str, value: Any, domain: MultiDomain) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of keys, got {describe(value)}")
    keys = [value] if isinstance(value, str) else list(value)
    if unknown := [key for key in keys if not isinstance(key, str) or key not in domain]:
        raise ValueError(
            f"{name} must be among the likelihood's keys {list(domain)}, got {unknown}"
        )
    return sorted(set(keys))


def _is_function(value: Any) -> bool:
    return callable(value) and not is_operator(value) and not isinstance(value, Minimizer | type)


class Schedule:
    """Arguments by name, each a value or a function of the iteration's index."""

    def __init__(self, accelerate: bool | None, **arguments: Any) -> None:
        self._accelerate: bool | None = (
            config.get("accelerate") if accelerate is None else check_flag("accelerate", accelerate)
        )
        # An iterator of keys would be empty from the second iteration on.
        self._arguments: dict[str, Any] = {
            name: list(value) if hasattr(value, "__next__") else value
            for name, value in arguments.items()
        }
        self.leaves_pairs_open = arguments["n_samples"] is None
        transitions = arguments["transitions"]
        if transitions is not None and not _is_function(transitions):
            raise TypeError(
                "transitions must be None or a function of the iteration's index,"
                f" got {describe(transitions)}"
            )

    def _entry(self, name: str, index: int) -> tuple[str, Any]:
        """What to call the argument in an error, and its value."""
        value = self._arguments[name]
        return (f"{name}({index})", value(index)) if _is_function(value) else (name, value)

    def _optional(self, name: str, index: int, kind: type) -> Any:
        label, value = self._entry(name, index)
        return None if value is None else check_type(label, value, kind)

    def likelihood(self, index: int) -> Any:
        """The likelihood of an iteration."""
        return uncompiled(_check_likelihood(*self._entry("likelihood_energy", index)))

    def _bending(self, index: int, pairs: int, accelerated: bool, given: frozenset[str]) -> Bending:
        label, method = self._entry("method", index)
        has_minimizer = "nonlinear_sampling_minimizer" in given
        if method is None:
            return "geovi" if has_minimizer else "auto" if accelerated and not given else "mgvi"
        if not isinstance(method, str) or method.lower() not in get_args(Bending):
            error = ValueError if isinstance(method, str) else TypeError
            raise error(f'{label} must be "mgvi", "geovi", "auto" or None, got {describe(method)}')
        bending: Bending = next(name for name in get_args(Bending) if name == method.lower())
        if not pairs:
            return "geovi" if has_minimizer else "mgvi"
        if bending == "mgvi" and has_minimizer:
            raise ValueError(
                f'{label} must be "geovi" with a nonlinear_sampling_minimizer, got {method!r} in'
                f" iteration {index}: MGVI does not bend its samples, so it would not use it"
            )
        if bending == "auto" and not accelerated:
            cause = (
                "accelerate is False" if self._accelerate is False else f"it has {sorted(given)}"
            )
            raise ValueError(
                f'{label} must be "mgvi" or "geovi" without acceleration, got {method!r}: only the'
                f" accelerated solvers measure how far to bend. Iteration {index} is not"
                f" accelerated, because {cause}; pass accelerate=True"
            )
        return bending

    def _solving(self, index: int, planned: int) -> tuple[int, dict[str, Any], bool, Bending]:
        """An iteration's pairs, its given solvers, whether it is accelerated, and its method."""
        label, value = self._entry("n_samples", index)
        pairs = planned if self.leaves_pairs_open else check_integer(label, value, 0)
        solvers = {name: self._optional(name, index, kind) for name, kind in _SOLVER_TYPES.items()}
        given = {name: solver for name, solver in solvers.items() if solver is not None}
        accelerated = pairs > 0 and (not given if self._accelerate is None else self._accelerate)
        return pairs, given, accelerated, self._bending(index, pairs, accelerated, frozenset(given))

    def sampling(self, index: int, planned: int) -> tuple[int, tuple[str, ...]]:
        """The number of mirrored pairs of an iteration, and the methods that it may use."""
        pairs, _, _, bending = self._solving(index, planned)
        return pairs, methods_of(pairs, bending)

    def comm(self, index: int) -> Any:
        """The communicator of an iteration."""
        comm = self._entry("comm", index)[1]
        mpi.get_MPI_params_from_comm(comm)
        return comm

    def widest_comm(self, indices: Iterable[int]) -> Any:
        """The communicator that holds all ranks of the run."""
        comms = map(self.comm, indices if _is_function(self._arguments["comm"]) else [0])
        return max(comms, key=lambda comm: mpi.get_MPI_params_from_comm(comm)[0])

    def is_fresh(self, index: int) -> bool:
        """Whether an iteration has a random stream of its own."""
        label, value = self._entry("fresh_stochasticity", index)
        if not (fresh := check_flag(label, value)) and index == 0:
            raise ValueError(
                f"{label} must be True in iteration 0, which has no earlier stream to repeat,"
                " got False; use lambda i: i == 0"
            )
        return fresh

    def transition(self, index: int) -> Any:
        """The function from the last samples to an iteration's start, or None."""
        label, value = self._entry("transitions", index)
        if value is not None and not callable(value):
            raise TypeError(f"{label} must be None or a function of samples, got {describe(value)}")
        return value

    def last_change(self, indices: range) -> int:
        """The last of `indices` that differs from the one before, as far as values can tell."""
        for name in ("likelihood_energy", "transitions"):
            if _is_function(self._arguments[name]):
                raise ValueError(
                    f"total_iterations must be given if {name} is a function of the index, got"
                    " None: the run cannot tell when the model is final"
                )

        def outline(index: int) -> tuple[object, ...]:
            own = self.at(index, 1)
            method = own.n_samples, own.accelerated, own.bending, own.given
            return *method, own.constants, own.point_estimates

        outlines = itertools.pairwise(map(outline, indices))
        changes = (index for index, (old, new) in zip(indices[1:], outlines) if old != new)
        return max(changes, default=indices[0])

    def at(self, index: int, planned: int) -> Settings:
        """The settings of an iteration. It draws `planned` pairs if `n_samples` is None."""
        likelihood = self.likelihood(index)
        domain = likelihood.domain
        pairs, given, accelerated, bending = self._solving(index, planned)
        sampling_minimizer = given.get("nonlinear_sampling_minimizer")
        if sampling_minimizer is None and bending == "geovi" and not accelerated:
            sampling_minimizer = default_sampling_minimizer()
        settings = Settings(
            likelihood,
            pairs,
            given.get("kl_minimizer") or default_minimizer(),
            given.get("sampling_iteration_controller") or default_sampling_controller(),
            sampling_minimizer,
            _check_keys(*self._entry("constants", index), domain),
            _check_keys(*self._entry("point_estimates", index), domain),
            self.comm(index),
            accelerated,
            bending,
            frozenset(given),
        )
        if len(settings.constants) == len(domain):
            raise ValueError(
                f"constants must leave a key to move in iteration {index}, got all of"
                f" {list(domain)}; SampledKLEnergy(...).samples only draws samples"
            )
        if settings.n_samples and len(settings.point_estimates) == len(domain):
            raise ValueError(
                f"point_estimates must leave a key to sample in iteration {index}, got all of"
                f" {list(domain)}; use n_samples=0"
            )
        return settings
