"""The passes `jvp` and `transpose`, against finite differences and the dot test."""

import numpy as np
import pytest
import random_programs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nifty_cl as ift
from nifty_cl import AnyArray
from nifty_cl.arrays import fourier
from nifty_cl.compiler.autodiff import Differentiated
from nifty_cl.compiler.graph import Spec
from nifty_cl.compiler.primitive import NoDerivative


def draw(rng, spec, device_id=-1):
    values = rng.normal(size=spec.shape) + (spec.dtype.kind == "c") * 1j * rng.normal(
        size=spec.shape
    )
    return AnyArray(np.asarray(values if spec.dtype.kind == "c" else values.real)).at(device_id)


def check(function, arguments, rng):
    derived = Differentiated(function, [*map(Spec.of, arguments)])
    value, kept = derived.linearize(arguments)
    assert_allclose(value.asnumpy(), function(arguments).asnumpy(), 1e-12, 1e-12)
    tangents = [draw(rng, Spec.of(x), x.device_id) for x in arguments]
    change, step = derived.jvp(kept, tangents).asnumpy(), 1e-6
    high, low = (function([x + s * t for x, t in zip(arguments, tangents)]) for s in (step, -step))
    scale = max(1, abs(change).max(), abs(value.asnumpy()).max())
    assert_allclose(change, (high - low).asnumpy() / (2 * step), 1e-5, 1e-6 * scale)
    cotangent = draw(rng, Spec.of(value), value.device_id)
    pairs = zip(derived.vjp(kept, cotangent), tangents, strict=True)
    backward = sum(np.vdot(g.asnumpy(), t.asnumpy()).real for g, t in pairs)
    assert_allclose(backward, np.vdot(cotangent.asnumpy(), change).real, 1e-9, 1e-9 * scale)


def test_random_programs(device_id):
    @settings(max_examples=60 if device_id == -1 else 8)
    @given(st.integers(0, 2**32 - 1), st.booleans())
    def one(seed, is_complex):
        rng = np.random.default_rng(seed)
        shape = random_programs.SHAPES[seed % len(random_programs.SHAPES)]
        x = draw(rng, Spec(shape, np.dtype(complex if is_complex else float)), device_id)

        def function(arrays):
            results = random_programs.grown(seed, arrays, 6, random_programs.DIFFERENTIABLE_STEPS)
            return np.concatenate([result.reshape(-1) for result in results])

        check(function, [x], rng)

    one()


UNARY = "sqrt absolute floor exp expm1 log log10 log1p sin cos tan arctan sinh cosh tanh reciprocal"


@pytest.mark.parametrize("name", UNARY.split())
def test_functions_of_one_argument(name, rng):
    check(lambda a: getattr(np, name)(a[0]), [AnyArray(rng.uniform(0.1, 1.4, 9))], rng)


@pytest.mark.parametrize("name", ["power", "divide", "maximum", "minimum", "subtract"])
def test_functions_of_two_arguments(name, rng):
    arguments = [AnyArray(rng.uniform(0.5, 2, shape)) for shape in ((4, 1), (3,))]
    check(lambda a: getattr(np, name)(*a), arguments, rng)


@pytest.mark.parametrize("length", [1, 2, 5, 6])
def test_real_transforms_count_each_frequency_as_often_as_it_occurs(length, rng):
    x = draw(rng, Spec((3, length), np.dtype(float)))
    check(lambda a: fourier.rfftn(a[0]), [x], rng)
    weights = ift.DeviceConstant(rng.normal(size=length // 2 + 1))
    check(lambda a: fourier.irfftn(fourier.rfftn(a[0]) * weights.like(x), None, length), [x], rng)


def test_slopes_at_kinks_and_zeros():
    def function(a):
        return np.stack([np.maximum(a[0], 0), abs(a[0]), a[0] ** 0.0, a[0] ** 3, 0.0 ** (a[0] + 1)])

    derived = Differentiated(function, [Spec((), np.dtype(float))])
    zero, one = AnyArray(np.array(0.0)), AnyArray(np.array(1.0))
    assert derived.jvp(derived.linearize([zero])[1], [one]).asnumpy().tolist() == [0.5, 0, 0, 0, 0]


def test_a_library_call_is_named_unless_only_its_integers_are_used(rng):
    spec = Spec((5,), np.dtype(float))
    with pytest.raises(NoDerivative, match="sort has no derivative"):
        Differentiated(lambda a: np.sort(a[0]), [spec])
    check(lambda a: a[0] * np.argsort(a[0]), [draw(rng, spec)], rng)
