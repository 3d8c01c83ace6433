"""Operators as users write them, and a comparison of compiled models with plain ones."""

import numpy as np
from numpy.testing import assert_allclose

import nifty_cl as ift
from nifty_cl.fields.packing import to_host_vector


def linear(domain, target, forward, backward):
    """A class around two functions of ndarrays, and the list of the modes of its calls."""
    calls = []

    class Own(ift.LinearOperator):
        def __init__(self):
            self._domain, self._target = ift.makeDomain(domain), ift.makeDomain(target)
            self._capability = self.TIMES | self.ADJOINT_TIMES

        def apply(self, x, mode):
            self._check_input(x, mode)
            calls.append(mode)
            function = forward if mode == self.TIMES else backward
            return ift.makeField(self._tgt(mode), function(x.asnumpy()))

    return Own(), calls


def from_matrix(matrix, shape=None, adjoint=None):
    """`linear` for a dense matrix, which the caller may change in place."""
    source = ift.RGSpace(shape or matrix.shape[1])
    target = source if shape else ift.UnstructuredDomain(len(matrix))
    return linear(
        source,
        target,
        lambda x: (matrix @ x.ravel()).reshape(target.shape),
        lambda y: ((matrix.T if adjoint is None else adjoint) @ y.ravel()).reshape(source.shape),
    )


def fit(op, dtype=float):
    """A Gaussian likelihood of `op` after a mild non-linearity."""
    with ift.random.Context(5):
        data = ift.from_random(op.target, dtype=dtype)
    return ift.GaussianEnergy(data) @ op @ ift.ScalingOperator(op.domain, 1.0).sinh()


def numbers(likelihood, x, compiled=True):
    with ift.config.override(compile=compiled and "strict", compile_min_size=0):
        energy = ift.EnergyAdapter(x, likelihood, want_metric=True)
        return [energy.value], to_host_vector(energy.gradient), to_host_vector(energy.metric(x + 1))


def assert_plain_numbers(likelihood, x, rtol=1e-12):
    for found, wanted in zip(numbers(likelihood, x), numbers(likelihood, x, False)):
        assert_allclose(found, wanted, rtol, rtol * np.abs(wanted).max())


def calls_per_step(likelihood, x, calls):
    """How often one more step of CG on the metric calls the user's code."""
    with ift.config.override(compile_min_size=0):
        energy = ift.EnergyAdapter(x, ift.StandardHamiltonian(likelihood), want_metric=True)
        product = energy.metric.bind(energy.metric.packing.pack(energy.gradient))
    before = len(calls)
    product.result()
    return len(calls) - before


def report(likelihood, x=None):
    with ift.config.override(compile_min_size=0):
        return ift.compile(likelihood).report(x)
