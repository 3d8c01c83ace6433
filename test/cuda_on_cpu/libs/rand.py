"""Random numbers: rightly distributed and reproducible by seed, but not those of a GPU."""

import sys

import numpy as np

from .. import device
from . import create, destroy, lookup, routine


def _sampler(dtype, draw, even=False):
    def generate(generator, pointer, n, *parameters):
        if even and n % 2:
            raise Curand.CURANDError("CURAND_STATUS_LENGTH_NOT_MULTIPLE")
        device.view(pointer, dtype, n)[...] = draw(lookup(generator).rng, n, *parameters)

    return routine(generate)


class Curand:
    """cuRAND's host interface, which cupy.random.RandomState and the cupy.random functions use."""

    CURANDError = type("CURANDError", (RuntimeError,), {})
    destroyGenerator = destroy

    def createGenerator(method):
        return create(seed=0, rng=np.random.default_rng([0, 0]))

    def setPseudoRandomGeneratorSeed(g, seed):
        vars(lookup(g)).update(seed=int(seed), rng=np.random.default_rng([int(seed), 0]))

    def setGeneratorOffset(g, offset):
        lookup(g).rng = np.random.default_rng([lookup(g).seed, offset])

    generate = _sampler("u4", lambda rng, n: rng.integers(2**32, size=n, dtype="u4"))
    generateUniform = _sampler("f4", lambda rng, n: 1 - rng.random(n, "f4"))  # in (0, 1]
    generateUniformDouble = _sampler("f8", lambda rng, n: 1 - rng.random(n))
    generateNormal, generateNormalDouble = (
        _sampler(t, lambda rng, n, mean, sigma: rng.normal(mean, sigma, n), even=True) for t in "fd"
    )
    generateLogNormal, generateLogNormalDouble = (
        _sampler(t, lambda rng, n, mean, sigma: rng.lognormal(mean, sigma, n), even=True)
        for t in "fd"
    )


class Generator:
    """The simplest methods of cupy.random.Generator, whose own kernels come as machine code."""

    def __init__(self, seed=None):
        self._rng = np.random.default_rng(seed)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return device.refusal(f"cupy.random.Generator.{name}")

    def _fill(self, size, dtype, out, draw):
        if out is None:
            out = sys.modules["cupy"].empty(() if size is None else size, dtype)
        elif out.dtype != dtype or not out.flags.forc:
            raise ValueError("`out` must be contiguous and of the requested dtype")

        @routine
        def generate():
            device.view(out.data.ptr, dtype, out.size)[...] = draw(size=out.size, dtype=dtype)

        generate()
        return out

    def random(self, size=None, dtype=np.float64, out=None):
        return self._fill(size, dtype, out, self._rng.random)

    def standard_normal(self, size=None, dtype=np.float64, out=None):
        return self._fill(size, dtype, out, self._rng.standard_normal)

    def uniform(self, low=0.0, high=1.0, size=None, dtype=np.float64):
        size = np.broadcast_shapes(np.shape(low), np.shape(high)) if size is None else size
        return (low + (high - low) * self.random(size, dtype)).astype(dtype, copy=False)

    def integers(self, low, high=None, size=None, dtype=np.int64, endpoint=False):
        return self._fill(
            size,
            dtype,
            None,
            lambda **kwargs: self._rng.integers(low, high, endpoint=endpoint, **kwargs),
        )


def patch_generators(package):
    package.Generator = Generator
    package.default_rng = lambda seed=None: seed if isinstance(seed, Generator) else Generator(seed)
    for name in "XORWOW", "MRG32k3a", "Philox4x3210":
        for module in package, package._bit_generator:
            setattr(module, name, device.refusal(f"cupy.random.{name}"))
