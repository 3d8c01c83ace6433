"""Small problems for the tests of optimize_kl, which work with either library."""

import logging
from contextlib import contextmanager

import numpy as np

import nifty_cl

SIZE = 6
DATA = np.random.default_rng(3).normal(size=SIZE)


def likelihood(ift=nifty_cl, keys="ab", data=DATA, slope=0.3):
    """The data against ``exp(slope · first key)`` plus the other keys."""
    space = ift.RGSpace(len(data))
    model = (slope * ift.Variable(space, keys[0])).exp()
    for key in keys[1:]:
        model = model + ift.Variable(space, key)
    noise = ift.ScalingOperator(space, 4.0, float)
    return ift.GaussianEnergy(ift.makeField(space, data), noise) @ model


def newton(ift=nifty_cl, steps=1):
    return ift.NewtonCG(ift.GradientNormController(iteration_limit=steps))


def infer(energy=None, iterations=3, pairs=1, ift=nifty_cl, seed=5, **options):
    """The samples and the mean of a short run."""
    defaults = {"plot_energy_history": False, "plot_minisanity_history": False}
    with ift.random.Context(seed):
        return ift.optimize_kl(
            likelihood(ift) if energy is None else energy,
            iterations,
            pairs,
            options.pop("kl_minimizer", newton(ift)),
            ift.GradientNormController(iteration_limit=2),
            return_final_position=True,
            **defaults | options,
        )


def compilations(energy):
    return list(vars(energy).get("_compiled_models", {}).values())


def assert_compiled(energy):
    """An MPI rank without samples has looked up programs that it never needed."""
    assert [own.refusal for own in compilations(energy) if own.refusal] == []
    assert any(own.compiled for own in compilations(energy))


_USUAL = likelihood()  # Its programs serve all tests.


def infer_compiled(energy=_USUAL, *arguments, **options):
    """`infer` with the compiler, which the problems are too small for by default."""
    with nifty_cl.config.override(compile="strict", compile_min_size=0):
        result = infer(energy, *arguments, **options)
    if compilations(energy):  # A run that has no iteration left evaluates nothing.
        assert_compiled(energy)
    return result


def numbers(result):
    """The mean and all samples in one array."""
    samples, mean = result
    fields = [mean, *samples.iterator()]
    return np.concatenate([f[key].asnumpy().ravel() for f in fields for key in sorted(f.keys())])


def same_bits(result, other):
    return numbers(result).tobytes() == numbers(other).tobytes()


def stop_after(last):
    return lambda index: index == last


@contextmanager
def logged(level=logging.INFO):
    """The list of messages that the library logs inside the block."""
    handler, lines = logging.Handler(level), []
    handler.emit = lambda record: lines.append(record.getMessage())
    nifty_cl.logger.addHandler(handler)
    try:
        yield lines
    finally:
        nifty_cl.logger.removeHandler(handler)
