"""Timings of operators and energies, as a whole and part by part."""

import contextlib
import cProfile
import io
import math
import pstats
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..algebra.constants import value_of
from ..algebra.linear_combinations import ChainOperator, SumOperator
from ..algebra.linearization import Linearization
from ..algebra.nonlinear import Composition, Product, Sum
from ..algebra.operator import is_fieldlike, is_operator
from ..base.checks import check_integer, describe
from ..base.log import logger
from ..domains.domain_tuple import SCALAR
from ..energies.hamiltonian import StandardHamiltonian
from ..energies.likelihood import LikelihoodChain, LikelihoodSum
from ..fields.constructors import from_random
from ..fields.multi_field import arrays_of
from ..solvers.energy import Energy
from .vectors import private_stream

Task = Callable[[], Any]


def _seconds(task: Task, x: Any, ntries: int, profile: Any = None) -> float:
    """The mean time of a task on the devices of the field `x`, after one call that fills caches."""

    def wait() -> None:
        for backend in {values.backend for values in arrays_of(x)}:
            backend.synchronize()

    task()
    wait()
    with profile or contextlib.nullcontext():
        start = time.perf_counter()
        for _ in range(ntries):
            task()
        wait()
        return (time.perf_counter() - start) / ntries


def _operator_tasks(op: Any, x: Any, want_metric: bool) -> dict[str, Task]:
    variable = Linearization.make_var(x, want_metric)
    lin = op(variable)
    tasks = {
        "apply": lambda: op(x),
        "apply_lin": lambda: op(variable),
        "jac": lambda: lin.jac(x),
        "jac.adjoint": lambda: lin.jac.adjoint_times(lin.val),
    }
    if op.target is SCALAR:
        tasks["gradient"] = lambda: lin.gradient
    if lin.metric is not None:
        tasks["metric_apply"] = lambda: lin.metric(x)
    return tasks


def _energy_tasks(energy: Any, want_metric: bool) -> dict[str, Task]:
    x = energy.position

    def moved() -> Any:
        other = energy.at(x)
        return other.value, other.gradient  # Some energies wait with their work until asked.

    tasks = {"energy.at": moved, "value": lambda: energy.value, "gradient": lambda: energy.gradient}
    if want_metric and (metric := energy.metric) is not None:
        tasks["metric"] = lambda: energy.metric
        tasks["apply_metric"] = lambda: energy.apply_metric(x)
        tasks["metric()"] = lambda: metric(x)
    return tasks


def exec_time(
    obj: Any,
    want_metric: bool = True,
    verbose: bool = False,
    domain_dtype: Any = np.float64,
    ntries: int = 1,
    device_id: Any = -1,
    dump_prefix: str | None = None,
) -> dict[str, float]:
    """Measure how long an operator or an `Energy` takes, and log and return the times in seconds.

    Each way of using it, such as its value and its derivatives, is timed separately. An operator
    gets a random input of `domain_dtype` on `device_id`; an energy is timed at its own position.
    Each time is the mean of `ntries` calls after a first one, and includes waiting for the GPU.
    `verbose` also logs the costliest functions, and `dump_prefix` writes cProfile's files
    ``<dump_prefix>_<use>.prof``. Both slow the calls down.
    """
    ntries = check_integer("ntries", ntries, 1)
    if isinstance(obj, Energy):
        x, tasks = obj.position, _energy_tasks(obj, want_metric)
    elif is_operator(obj):
        with private_stream():
            x = from_random(obj.domain, dtype=domain_dtype, device_id=device_id)
        tasks = _operator_tasks(obj, x, want_metric)
    else:
        raise TypeError(f"obj must be an operator or an Energy, got {describe(obj)}")
    times = {}
    for name, task in tasks.items():
        profile = cProfile.Profile() if verbose or dump_prefix is not None else None
        times[name] = _seconds(task, x, ntries, profile)
        logger.info(f"{name:<14}{1e3 * times[name]:10.3f} ms")
        if profile and dump_prefix is not None:
            profile.dump_stats(f"{dump_prefix}_{name}.prof")
        if verbose:
            text = io.StringIO()
            pstats.Stats(profile, stream=text).sort_stats("tottime").print_stats(10)
            logger.info(text.getvalue())
    return times


def _restricted(x: Any, domain: Any) -> Any:
    part = value_of(x).extract(domain)
    return part if x.jac is None else Linearization.make_var(part, x.want_metric)


def _parts(op: Any, x: Any) -> list[tuple[Any, Any]]:
    """The operators of which `op` consists, each with the input that it gets."""
    if isinstance(op, Sum | SumOperator | Product | LikelihoodSum):
        return [(part, _restricted(x, part.domain)) for part in op._ops]
    if isinstance(op, StandardHamiltonian):
        return [(op.likelihood_energy, x), (op.prior_energy, x)]
    links: tuple[Any, ...]
    if isinstance(op, LikelihoodChain):
        links = op._likelihood, op._model
    else:
        links = op._ops if isinstance(op, Composition | ChainOperator) else ()
    pairs = []
    for link in reversed(links):
        pairs.append((link, x))
        x = _restricted(link(x), link.target)
    return pairs[::-1]


def operator_tree_traverse(
    func: Callable[[Any, Any], Any], op: Any, loc: Any, depth: float = math.inf
) -> dict[str, Any]:
    """Call ``func(part, its_input)`` for `op` at `loc` and for its parts, down to level `depth`.

    It returns a dict of the call's "result", the "name" of the class, and the same for each part
    as the tuple "leaves".
    """
    if not is_operator(op):
        raise TypeError(f"op must be an operator, got {describe(op)}")
    if not is_fieldlike(loc):
        raise TypeError(f"loc must be a field or a Linearization, got {describe(loc)}")
    result = func(op, loc)
    parts = _parts(op, loc) if depth > 0 else ()
    leaves = tuple(operator_tree_traverse(func, part, own, depth - 1) for part, own in parts)
    return {"result": result, "name": type(op).__name__, "leaves": leaves}


def _rows(node: dict[str, Any], level: int) -> Iterator[str]:
    yield f"{1e3 * node['result']:9.3f} ms {level:3} {'  ' * level}{node['name']}\n"
    for leaf in node["leaves"]:
        yield from _rows(leaf, level + 1)


def recursive_operator_tree_profile(op: Any, loc: Any, ntries: int, depth: float = math.inf) -> str:
    """Return a table of the time that `op` and the operators inside it take at the input `loc`.

    `loc` is a field or a Linearization. `depth` limits how many levels of nesting are shown. Each
    row has the mean time of `ntries` calls, the level and the operator's class.
    """
    ntries = check_integer("ntries", ntries, 1)

    def seconds(part: Any, x: Any) -> float:
        return _seconds(lambda: part(x), value_of(x), ntries)

    return "".join(_rows(operator_tree_traverse(seconds, op, loc, depth), 0))


def full_recursive_operator_tree_profile(
    op: Any, loc: Any, ntries: int, depth: float = math.inf
) -> dict[str, str]:
    """Return the tables of `recursive_operator_tree_profile` for four uses of `op`.

    They are "apply" (to a field), "apply_lin" (to a Linearization), "jac" (the Jacobian) and
    "jac.adjoint".
    """
    tables = {"apply": recursive_operator_tree_profile(op, loc, ntries, depth)}
    variable = Linearization.make_var(loc)
    lin = op(variable)
    uses = {"apply_lin": (op, variable), "jac": (lin.jac, loc)}
    uses["jac.adjoint"] = lin.jac.adjoint, lin.val
    for name, (own, x) in uses.items():
        tables[name] = recursive_operator_tree_profile(own, x, ntries, depth)
    return tables
