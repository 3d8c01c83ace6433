"""Constants, volumes and slopes leave a dtype's range only where the result does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift

LINE = ift.RGSpace(8)
SHAPE = np.linspace(1, 2, 8)
COVARIANCES = {
    "number": lambda v, dtype: ift.ScalingOperator(LINE, v, dtype),
    "diagonal": lambda v, dtype: ift.makeOp(ift.full(LINE, v), sampling_dtype=dtype),
    "inverse": lambda v, dtype: ift.makeOp(ift.full(LINE, 1 / v), sampling_dtype=dtype).inverse,
    "scaled single": lambda v, dtype: v * ift.makeOp(single(1), sampling_dtype=dtype),
    "squared single": lambda v, dtype: (
        ift.makeOp(single(v**0.5), sampling_dtype=dtype) @ ift.makeOp(single(v**0.5))
    ),
    "bun": lambda v, dtype: ift.SandwichOperator.make(ift.makeOp(single(v**0.5)), None, dtype),
    "cheese": lambda v, dtype: ift.SandwichOperator.make(
        ift.ScalingOperator(LINE, v**-0.5), ift.ScalingOperator(LINE, v * v, dtype)
    ),
}


def single(value, domain=LINE):
    return ift.makeField(domain, np.full(domain.shape, value, np.float32))


def check(found, wanted, dtype=np.float32):
    assert found.real.dtype == dtype
    assert_allclose(found.asnumpy(), wanted, rtol=2e-5)


@pytest.mark.parametrize("kind", COVARIANCES)
@pytest.mark.parametrize("sigma", [1e-24, 1e24])
def test_variances_beyond_float32(kind, sigma, device_id):
    op = COVARIANCES[kind](sigma**2, np.float32)
    one, small, large = (single(x).at(device_id) for x in (1, 1 / sigma, sigma))
    check(op(small), sigma)
    check(op.inverse_times(large), 1 / sigma)
    check(op.inverse(large), 1 / sigma)
    check(op.get_sqrt()(one), sigma)
    check(op.inverse.get_sqrt()(one), 1 / sigma)
    for inverse, wanted in (False, sigma), (True, 1 / sigma):
        with ift.random.Context(1):
            white = ift.from_random(LINE).asnumpy()
        with ift.random.Context(1):
            check(op.draw_sample(inverse, device_id), wanted * white)


def test_a_diagonal_with_entries_in_different_units(device_id):
    weights = np.array([1e-50, 1, 1e50, 0] * 2)
    x = single([1e30, 1, 1e-30, 1] * 2).at(device_id)
    for diagonal in ift.makeField(LINE, weights), ift.makeField(LINE, weights).at(device_id):
        check(ift.makeOp(diagonal)(x), [1e-20, 1, 1e20, 0] * 2)


@pytest.mark.parametrize(
    "factor", [lambda v: ift.makeOp(ift.full(LINE, v)), lambda v: ift.makeOp(v, LINE)]
)
def test_merged_factors_beyond_float64(factor):
    square = factor(1e200) @ factor(1e200)
    check(square(ift.full(LINE, 1e-300)), 1e100, float)
    check(square.inverse.adjoint(ift.full(LINE, 1e300)), 1e-100, float)
    check(factor(1e-310).inverse(ift.full(LINE, 1e-300)), 1e10, float)


def test_factors_of_a_product_keep_their_order_in_each_mode():
    large, small = (ift.makeOp(ift.full(LINE, v)) for v in (1e300, 1e-300))
    op = small @ (small @ (large @ large))
    check(op(ift.full(LINE, 1e-300)), 1e-300, float)
    check(op.adjoint(ift.full(LINE, 1e300)), 1e300, float)


def test_other_constants_beyond_float32():
    huge, x = ift.full(LINE, 1e50), single(1e-30)
    check(ift.VdotOperator(huge)(x), 8e20)
    check(ift.OuterProduct(LINE, huge)(x), 1e20)
    check(ift.MatrixProductOperator(LINE, 1e50 * np.eye(8))(x), 1e20)
    check(ift.LinearEinsum(LINE, huge.ducktape_left("a"), "i,i->i")(x), 1e20)
    check(
        ift.LOSResponse(ift.RGSpace(8, 1e50), [[0]], [[3e50]])(single(1e-30, ift.RGSpace(8, 1e50))),
        3e20,
    )


@pytest.mark.parametrize("transform", [ift.FFTOperator, ift.HartleyOperator])
@pytest.mark.parametrize(
    ("dtype", "distance"), [("f", 1e-30), ("f", 1e30), ("d", 1e-300), ("d", 1e300)]
)
def test_volumes_cancel_between_transforms(transform, dtype, distance, rng, device_id):
    values = rng.normal(size=(6, 4))

    def results(distance, dtype):
        grid = ift.RGSpace((6, 4), distance)
        x, forward = ift.makeField(grid, values.astype(dtype)).at(device_id), transform(grid)
        blur = ift.create_harmonic_smoothing_operator(forward.target, 0, distance)
        ops = [
            forward.inverse @ blur @ forward,
            transform(forward.target) @ forward,
            (forward.inverse @ blur @ forward).adjoint,
            ift.HarmonicSmoothingOperator(grid, distance),
            forward.adjoint @ forward @ ift.WeightApplier(grid, None, -2),
        ]
        return [op(x).asnumpy() for op in ops]

    for found, wanted in zip(results(distance, dtype), results(1.0, float)):
        assert found.real.dtype == dtype
        assert_allclose(found, wanted, atol=2e-5 * abs(wanted).max())


def test_a_spectrum_cancels_the_volume_of_its_transform(rng):
    values = rng.normal(size=(4, 4, 4)).astype(np.float32)

    def drawn(distance):
        modes = ift.RGSpace((4, 4, 4), distance).get_default_codomain()
        amplitude = ift.create_power_operator(modes, lambda k: distance**3 / (1 + k * distance))
        return (ift.HarmonicTransformOperator(modes) @ amplitude)(ift.makeField(modes, values))

    assert_allclose(drawn(3e16).asnumpy(), drawn(1.0).asnumpy(), atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda op: op, ift.compile])
def test_a_transform_whose_plain_sum_overflows(wrap):
    grid = ift.RGSpace(600)
    assert_allclose(wrap(ift.HartleyOperator(grid))(single(1e37, grid)).asnumpy()[0], 1e37, 1e-5)


A, B = ift.Variable(LINE, "a"), ift.Variable(LINE, "b")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("dtype", "unit"), [("f", 1e-25), ("f", 1e25), ("d", 1e-200), ("d", 1e200)]
)
def test_slopes_of_quotients_and_powers(dtype, unit, compiled, device_id):
    a, b = unit * A, unit * B
    cases = [
        (a / b, 1 / SHAPE, -1 / SHAPE),
        (A + unit / b, 1, -(SHAPE**-2)),
        (A + ift.full(LINE, unit) / b, 1, -(SHAPE**-2)),
        (a * b.reciprocal(), 1 / SHAPE, -1 / SHAPE),
        (A + unit**1.25 * b**-1.25, 1, -1.25 * SHAPE**-2.25),
        (a.log() - b.log10(), 1 / SHAPE, -1 / SHAPE / np.log(10)),
    ]
    x = ift.makeField((A + B).domain, {"a": SHAPE, "b": SHAPE}).astype(dtype).at(device_id)
    ones = ift.full(LINE, 1.0).astype(dtype).at(device_id)
    for op, by_a, by_b in cases:
        with ift.config.override(compile_min_size=0):
            jac = (ift.compile(op) if compiled else op)(ift.Linearization.make_var(x)).jac
            check(jac.adjoint(ones)["a"], by_a, dtype)
            check(jac.adjoint(ones)["b"], by_b, dtype)
            assert_allclose(jac(x * 0 + 1).asnumpy(), by_a + by_b, atol=1e-5)


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_slope_by_a_large_divisor(size, device_id):
    x = ift.MultiField.from_dict({"a": single(size), "b": single(size)}).at(device_id)
    lin = ift.Linearization.make_var(x)
    for quotient in (A / B)(lin), lin["a"] / lin["b"], size / lin["b"] + 0 * lin["a"]:
        check(quotient.sum().gradient["b"], -1 / size)
        along_b = ift.MultiField.from_dict({"a": single(0), "b": single(1)}).at(device_id)
        check(quotient.jac(along_b), -1 / size)


def test_integer_linearizations():
    x = ift.makeField(LINE, np.full(8, 200, np.uint8))
    lin = ift.Linearization.make_var(x)
    result = lin * lin + lin - x * 1 - (-lin)
    check(result.val, 40200, float)
    check(result.jac(x), 200 * 402, float)


@pytest.mark.parametrize("unit", [1e-24, 1e24])
def test_the_compiler_does_not_square_a_root(unit):
    root, mask = ift.makeOp(ift.makeField(LINE, SHAPE / unit)), ift.FFTShiftOperator(LINE)
    for op in [
        ift.SandwichOperator.make(root),
        root @ ift.Realizer(LINE) @ root,
        root @ mask.inverse @ mask @ root,
    ]:
        with ift.config.override(compile_min_size=0):
            compiled = ift.compile(op)
            assert compiled.report(single(unit)).startswith("Compiled")
            check(compiled(single(unit)), SHAPE**2 / unit)
