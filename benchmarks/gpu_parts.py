"""One part of `gpu_check.py`, which starts it as ``gpu_parts.py PART [ARGUMENT ...]``.

A part reports each figure as soon as it has it. It imports only the libraries that it measures.
"""

import functools
import gc
import importlib.util
import json
import logging
import sys
import time
from collections.abc import Callable
from types import ModuleType

import numpy as np
import problems
from gpu_jobs import FIGURES, READY

IMAGE = problems.PROBLEMS["image"]
MEMORY_ITERATIONS = 20


def report(**figures: object) -> None:
    print(f"\n{FIGURES}{json.dumps(figures)}")


def library() -> ModuleType:
    import nifty_cl as ift

    ift.logger.setLevel(logging.WARNING)
    ift.config.update("compile", "strict")
    ift.config.update("compile_min_size", 0)
    return ift


def synchronize() -> None:
    import cupy

    cupy.cuda.runtime.deviceSynchronize()


def best_time(work: Callable[[], object], finish: Callable[[], object] = synchronize) -> float:
    """Seconds per call, in the best of three batches of about 50 ms that each end with a wait."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        finish()
        return time.perf_counter() - start

    finish()
    calls = int(np.clip(0.05 / batch(1), 1, 200))
    return min(batch(calls) for _ in range(3)) / calls


def card(megabytes: str) -> None:
    """The device, and the bandwidth of a copy that is far larger than its cache."""
    library()
    from nifty_cl.backends import cuda, devices
    from nifty_cl.backends.report import report as info

    print(info())
    count, reason = cuda.probe()
    if not count:
        raise SystemExit(reason)
    backend = devices.backend_for(0)
    if backend.fault or not backend.capabilities.compiles_cuda:
        raise SystemExit(backend.fault or f"device 0 must be a GPU, got {backend.name}")
    import cupy

    free, size = backend.free_memory(), int(megabytes) << 20
    source, target = cupy.zeros(size, np.uint8), cupy.zeros(size, np.uint8)
    seconds = best_time(lambda: target.data.copy_from_device_async(source.data, size))
    report(name=backend.describe(), free=free, bandwidth=2 * size / seconds)
    report(emulated="cuda_on_cpu" in sys.modules)


def _short_run(ift: ModuleType, likelihood: object, iterations: int, **options: object) -> object:
    """The code of a full iteration, with few steps."""
    newton, sampling = (ift.GradientNormController(iteration_limit=n) for n in (2, 4))
    minimizer = ift.NewtonCG(newton, max_cg_iterations=4, energy_reduction_factor=0.0)
    with ift.random.Context(1):
        return ift.optimize_kl(
            likelihood, iterations, problems.PAIRS, minimizer, sampling, None, **options
        )


def _error(found: object, wanted: object) -> float:
    return float((found.at(-1) - wanted).norm() / wanted.norm())


def inference(side: str) -> None:
    """The same short run on the host and on the GPU."""
    ift = library()
    likelihood = IMAGE.likelihood(ift, (int(side),) * 2)
    wanted, found = (_short_run(ift, likelihood, 1, device_id=k).local_item(0) for k in (-1, 0))
    if set(found.device_id.values()) != {0}:
        raise SystemExit(f"the samples must be on device 0, got {found.device_id}")
    report(error=_error(found, wanted))


def _transform(ift: ModuleType, name: str, side: int) -> object:
    if name == "sphere":
        return ift.SHTOperator(ift.LMSpace(side // 2), ift.HPSpace(side // 4))
    uv = np.random.default_rng(0).normal(0, side / 10, (side * side, 2))
    return ift.Gridder(ift.RGSpace((side, side)), uv, eps=1e-6)


def transform(name: str, side: str) -> None:
    """A transform and its adjoint on the GPU, and on the host, where ducc0 does them."""
    ift = library()
    operator = _transform(ift, name, int(side))
    x = ift.from_random(operator.domain, dtype=complex if name == "radio" else float)
    pairs = [(operator, x), (operator.adjoint, ift.from_random(operator.target))]
    on_gpu = [(op, field.at(0)) for op, field in pairs]
    errors = [_error(op(own), op(field)) for (op, field), (_, own) in zip(pairs, on_gpu)]
    report(error=float(np.max(errors)))
    report(seconds=best_time(lambda: [op(field) for op, field in on_gpu]))
    report(peer=best_time(lambda: [op(field) for op, field in pairs]), threads=ift.nthreads())


def kernels(side: str) -> None:
    """Launch the library's own kernels, for compute-sanitizer to watch."""
    ift, shape = library(), (int(side),) * 2
    rays = ift.LOSResponse(ift.RGSpace(shape), *np.random.default_rng(0).random((2, 2, 50)))
    radio, sphere = (_transform(ift, name, int(side)) for name in ("radio", "sphere"))
    for operator in (rays, radio.adjoint, sphere):
        operator.adjoint(operator(ift.from_random(operator.domain, device_id=0)))
    _short_run(ift, IMAGE.likelihood(ift, shape), 1, device_id=0)
    synchronize()
    report(finished=True)


def memory(side: str) -> None:
    """The bytes in use after each iteration, by the driver's count less CuPy's spare blocks."""
    import cupy

    ift, used = library(), []

    def note(samples: object) -> None:
        gc.collect()
        synchronize()
        free, total = cupy.cuda.runtime.memGetInfo()
        used.append(total - free - cupy.get_default_memory_pool().free_bytes())
        report(used=used)

    likelihood = IMAGE.likelihood(ift, (int(side),) * 2)
    _short_run(ift, likelihood, MEMORY_ITERATIONS, device_id=0, inspect_callback=note)


class Stopwatch:
    """A callback that lets `count` iterations compile, awaits its turn, and times `count` more."""

    def __init__(self, count: int, product: Callable[[], object], finish: Callable) -> None:
        self.iterations, self._count = 2 * count, count
        self._product, self._finish = product, finish
        self._calls, self._start, self._times = 0, 0.0, []
        product()

    def lap(self, samples: object) -> None:
        self._finish()
        self._calls += 1
        if self._calls == self._count:
            print(f"\n{READY}")
            sys.stdin.read()
            report(product=best_time(self._product, self._finish) / (2 * problems.PAIRS))
            del self._product  # Its linearisations would take memory from the iterations.
        elif self._calls > self._count:
            self._times.append(time.perf_counter() - self._start)
            report(iteration=min(self._times))
        self._start = time.perf_counter()


def ours(side: str, dtype: str, count: str) -> None:
    ift = library()
    likelihood = IMAGE.likelihood(ift, (int(side),) * 2)
    problem = IMAGE._replace(likelihood=lambda *_: likelihood)
    hamiltonian = ift.StandardHamiltonian(likelihood, ift.GradientNormController(iteration_limit=1))
    x = ift.from_random(likelihood.domain, std=0.1, dtype=np.dtype(dtype), device_id=0)
    kl = ift.SampledKLEnergy(x, hamiltonian, problems.PAIRS, None)
    watch = Stopwatch(int(count), functools.partial(kl.apply_metric, x), synchronize)
    del kl, x
    energy = problems.solve(ift, problem, watch.iterations, watch.lap, device_id=0, dtype=dtype)
    if not np.isfinite(energy):
        raise SystemExit(f"the final energy must be finite, got {energy}")
    report(energy=energy)


def peer(side: str, dtype: str, count: str, platform: str) -> None:
    if missing := [name for name in ("jax", "nifty") if not importlib.util.find_spec(name)]:
        return report(absent=f"{' and '.join(missing)} not installed")
    import jax
    import jax_problems

    if platform != "any" and jax.default_backend() != platform:
        return report(absent="JAX has no GPU")
    jax.config.update("jax_enable_x64", dtype == "float64")
    re, problem = jax_problems.re, IMAGE.resized(int(side) ** 2)
    re.logger.setLevel(logging.CRITICAL)
    likelihood = jax_problems.likelihood_of(problem.shape, counts=True)
    keys = jax.random.split(jax.random.key(0), 1 + 2 * problems.PAIRS)
    x, *points = (re.Vector(likelihood.init(key)) * 0.1 for key in keys)
    # As an argument, the likelihood's data do not become constants of the program.
    metric = jax.jit(lambda likelihood, point, x: likelihood.metric(point, x) + x)
    results = []

    def product() -> None:
        results[:] = [metric(likelihood, point, x) for point in points]

    watch = Stopwatch(int(count), product, lambda: jax.block_until_ready(results))
    if (found := {leaf.dtype.name for leaf in jax.tree.leaves(results)}) != {dtype}:
        raise SystemExit(f"nifty.re must work in {dtype}, got {found}")
    jax_problems.solve(problem, watch.iterations, watch.lap)


if __name__ == "__main__":
    parts = card, inference, transform, kernels, memory, ours, peer
    {part.__name__: part for part in parts}[sys.argv[1]](*sys.argv[2:])
