"""Users' linear operators are replaced by what they are, and near misses by nothing else."""

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from users_operators import (
    assert_plain_numbers,
    calls_per_step,
    fit,
    from_matrix,
    linear,
    numbers,
    report,
)

import nifty_cl as ift
from nifty_cl.objectives.replacing.measured import measured
from nifty_cl.objectives.replacing.watching import Unsuitable

SHAPE = (12, 10)
GRID, RNG = ift.RGSpace(SHAPE), np.random.default_rng(0)
PIXELS, WEIGHTS = RNG.integers(0, 120, 50), RNG.uniform(1, 2, 50)
BEAM, SMALL = RNG.uniform(0, 1, (7, 7)), RNG.uniform(0, 1, (3, 3))
TRANSFER = np.fft.fft2(RNG.normal(size=SHAPE))
MATRIX = scipy.sparse.random_array((50, 120), density=0.03, rng=RNG).tocsr()
POINTS = ift.UnstructuredDomain(50)


def lookup():
    def collect(values):
        return np.bincount(PIXELS, WEIGHTS * values, 120).reshape(SHAPE)

    return linear(GRID, POINTS, lambda x: WEIGHTS * x.ravel()[PIXELS], collect)


def binning():
    def binned(x):
        return x.reshape(6, 2, 5, 2).sum(axis=(1, 3))

    return linear(GRID, ift.RGSpace((6, 5)), binned, lambda y: np.kron(y, np.ones((2, 2))))


def filtering(convolve, kernel, flipped=None):
    flipped = kernel[::-1, ::-1] if flipped is None else flipped
    return linear(GRID, GRID, lambda x: convolve(x, kernel), lambda y: convolve(y, flipped))


def by_fft(x, transfer):
    return np.fft.ifft2(transfer * np.fft.fft2(x)).real


def along_rows(x, transfer):
    return np.fft.ifft(transfer * np.fft.fft(x)).real


def wrapping(x, kernel):
    return scipy.ndimage.convolve(x, kernel, mode="wrap")


def with_zeros(x, kernel):
    return scipy.signal.fftconvolve(x, kernel, "same")


def sparse():
    return linear(
        GRID, POINTS, lambda x: MATRIX @ x.ravel(), lambda y: (MATRIX.T @ y).reshape(SHAPE)
    )


KINDS = {
    "lookup": (lookup, "a gather"),
    "binning": (binning, "a scatter"),
    "fft": (lambda: filtering(by_fft, TRANSFER, TRANSFER.conj()), "a periodic convolution by"),
    "channels": (lambda: filtering(along_rows, TRANSFER, TRANSFER.conj()), "a periodic conv"),
    "stencil": (lambda: filtering(wrapping, SMALL), "a periodic convolution with 9 taps"),
    "edges": (lambda: filtering(with_zeros, BEAM), "a convolution by Fourier"),
    "small edges": (lambda: filtering(with_zeros, SMALL), "a convolution with 9 taps"),
    "gaussian": (
        lambda: filtering(scipy.ndimage.gaussian_filter, 1.0, 1.0),
        "a reflecting convolution with 9 + 9 taps",
    ),
    "sparse": (sparse, "a sparse product"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_replaced(kind, device_id):
    (op, calls), name = KINDS[kind][0](), KINDS[kind][1]
    likelihood, x = fit(op), ift.from_random(GRID, device_id=device_id)
    assert_plain_numbers(likelihood, x)
    assert calls_per_step(likelihood, x, calls) == 0
    if device_id == -1:
        assert f"Own was measured and replaced by {name}" in report(op)
    else:
        with ift.config.override(fail_on_device_copy=True), ift.config.override(compile_min_size=0):
            ift.EnergyAdapter(2 * x, likelihood, want_metric=True).metric(x)


@pytest.mark.parametrize("kind", ["lookup", "fft"])
def test_single_precision(kind):
    op, calls = KINDS[kind][0]()
    likelihood, x = fit(op, np.float32), ift.from_random(GRID, dtype=np.float32)
    assert_plain_numbers(likelihood, x, 1e-5)
    assert calls_per_step(likelihood, x, calls) == 0


def test_complex_values_and_keys():
    gains = np.exp(1j * RNG.normal(size=SHAPE))
    op, calls = linear(
        {"re": GRID, "im": GRID},
        GRID,
        lambda x: gains * (x["re"] + 1j * x["im"]),
        lambda y: {"re": (gains.conj() * y).real, "im": (gains.conj() * y).imag},
    )
    blur, more = filtering(lambda x, t: np.fft.ifft2(t * np.fft.fft2(x)), gains, gains.conj())
    likelihood, x = fit(blur @ op, complex), ift.from_random(op.domain)
    assert_plain_numbers(likelihood, x)
    assert calls_per_step(likelihood, x, calls) == calls_per_step(likelihood, x, more) == 0


def found_matrix(op, size):
    """The matrix that would stand for `op`, or None."""
    try:
        form = measured(op, op.TIMES, ift.full(op.domain, 1.0)).form
    except Unsuitable:
        return None
    return np.stack([form.apply(ift.AnyArray(unit)).val for unit in np.eye(size)], axis=1)


SEEDS, FAINT = st.integers(0, 2**32), st.integers(3, 13).map(lambda digits: 10.0**-digits)


@given(SEEDS, st.integers(1, 40), st.integers(8, 60), st.integers(1, 3))
def test_sparse_matrices_are_found_entry_by_entry(seed, rows, columns, per_row):
    rng, matrix = np.random.default_rng(seed), np.zeros((rows, 4 * columns))
    for row in matrix:
        row[rng.integers(0, len(row), per_row)] = rng.normal(size=per_row) * 10.0 ** rng.integers(9)
    found = found_matrix(from_matrix(matrix)[0], 4 * columns)
    assert found is not None or rows < 8
    assert found is None or np.allclose(found, matrix, 1e-15, 0)


@given(SEEDS, st.integers(3, 25).map(lambda digits: 10.0**-digits))
def test_a_selection_with_one_faint_leak(seed, leak):
    rng = np.random.default_rng(seed)
    matrix = np.eye(60)[rng.permutation(60)[:30]]
    row = matrix[rng.integers(30)]
    row[rng.choice(np.flatnonzero(row == 0))] = leak
    found = found_matrix(from_matrix(matrix)[0], 60)
    assert found is None or np.allclose(found, matrix, 1e-15, 0)


@given(SEEDS, FAINT, st.sampled_from([3, 48]))
def test_a_filter_that_differs_at_one_edge(seed, change, taps):
    rng = np.random.default_rng(seed)
    kernel = np.roll(np.pad(rng.uniform(0.5, 1, taps), (0, 48 - taps)), -1) / taps
    matrix = scipy.linalg.circulant(kernel)
    matrix[rng.choice([0, -1]), 0] += change
    found = found_matrix(from_matrix(matrix, (48,))[0], 48)
    assert found is None or np.allclose(found, matrix, 0, 2e-15)


@settings(max_examples=6)
@given(SEEDS, FAINT.filter(lambda change: change > 1e-9))
def test_one_weight_changed_in_place(seed, change):
    rng, matrix = np.random.default_rng(seed), np.diag(np.arange(1.0, 25))
    op, calls = from_matrix(matrix)
    likelihood, x = fit(op), ift.full(op.domain, 0.0)
    for _ in range(2):
        assert_plain_numbers(likelihood, x, 1e-14)
        matrix[(k := rng.integers(24)), k] *= 1 + change
    assert calls_per_step(likelihood, x, calls) == 0


@settings(max_examples=6)
@given(SEEDS, FAINT)
def test_a_wrong_adjoint_stays_wrong(seed, error):
    matrix = np.eye(24)[::2]
    adjoint = matrix.T.copy()
    adjoint[tuple(np.random.default_rng(seed).integers(0, 12, 2))] += error
    op, calls = from_matrix(matrix, adjoint=adjoint)
    x = ift.from_random(op.domain)
    assert_plain_numbers(likelihood := fit(op), x, 1e-15)
    assert calls_per_step(likelihood, x, calls) == 2
    assert "its adjoint does not match" in report(op)


def test_an_adjoint_that_changes_alone():
    matrix, adjoint = np.eye(24), np.eye(24)
    likelihood, x = fit(from_matrix(matrix, adjoint=adjoint)[0]), ift.full(ift.RGSpace(24), 0.3)
    assert_plain_numbers(likelihood, x)
    adjoint[3, 3] = 2
    assert_plain_numbers(likelihood, x)


BRANCHES = {
    "saturation": lambda x: np.minimum(x, 30.0),
    "floor": lambda x: np.where(abs(x) < 1e-9, 0, x),
    "all positive": lambda x: 2 * x if x.min() > 0 else x,
    "window": lambda x: 2 * x if 50 < x.mean() < 100 else x,
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_late_branch_on_values(name, device_id):
    likelihood = fit(linear(GRID, GRID, BRANCHES[name], lambda y: y.copy())[0])
    for level in (-0.5, 0.2, 1e-10, 5.0, -0.5):
        assert_plain_numbers(likelihood, ift.full(GRID, level, device_id))
    assert "called as it is" in report(likelihood, ift.full(GRID, 5.0))


def test_an_operator_that_mends_nans_still_does():
    likelihood = fit(linear(GRID, GRID, np.nan_to_num, np.nan_to_num)[0])
    assert_plain_numbers(likelihood, ift.full(GRID, 0.1))
    spoilt = ift.makeField(GRID, np.where(np.eye(*SHAPE), np.nan, 0.1))
    assert_allclose(numbers(likelihood, spoilt)[0], numbers(likelihood, spoilt, False)[0])


@pytest.mark.parametrize("taps", [41, 181])
def test_a_direct_filter_keeps_the_digits_of_faint_regions(taps, device_id):
    line, kernel = ift.RGSpace(200), np.exp(-abs(np.arange(taps) - taps // 2) / 0.4)
    op, calls = linear(line, line, *[lambda x: np.convolve(x, kernel, "same")] * 2)
    likelihood = ift.PoissonianEnergy(ift.full(line, 1)) @ op @ ift.ScalingOperator(line, 1.0).exp()
    assert calls_per_step(likelihood, ift.full(line, 0.1, device_id), calls) == 0
    contrast = ift.makeField(line, np.repeat([20.0, -30.0], 100)).at(device_id)
    assert_plain_numbers(likelihood, contrast)


def test_a_dense_matrix_costs_few_probes():
    op, calls = from_matrix(RNG.normal(size=(24, 24)), (24,))
    assert "no gather, scatter, convolution or sparse matrix" in report(op)
    assert len(calls) <= 14
    calls.clear()
    report(2 * op)
    assert len(calls) <= 3


def test_an_existing_metric_follows_a_change():
    matrix, x = np.eye(24), ift.full(ift.RGSpace(24), 0.0)
    with ift.config.override(compile_min_size=0):
        metric = ift.EnergyAdapter(x, fit(from_matrix(matrix)[0]), want_metric=True).metric
        matrix *= 3
        assert_allclose(metric(x + 1).asnumpy(), 9)


def run(likelihood, iterations, **options):
    steps = ift.GradientNormController(iteration_limit=2)
    with ift.random.Context(1), ift.config.override(compile_min_size=0):
        samples = ift.optimize_kl(likelihood, iterations, 3, ift.NewtonCG(steps), steps, **options)
    return samples.mean["a"].asnumpy()


def test_a_run_follows_a_callback_and_calls_once_for_all_samples(device_id):
    def result(replaces):
        matrix = np.eye(24)
        op, calls = from_matrix(matrix)

        def anneal(samples):
            matrix[5, 5] *= 2 if len(marks) == 0 else 1
            marks.append(len(calls))

        marks = []
        with ift.config.override(replace_operators=replaces):
            mean = run(fit(op).ducktape("a"), 3, inspect_callback=anneal, device_id=device_id)
        return mean, marks[2] - marks[1]

    (found, few), (wanted, many) = result(True), result(False)
    assert_allclose(found, wanted, 1e-9)
    assert few <= 15 < 100 < many


def test_an_operator_that_changes_all_the_time_is_left_as_it_is():
    matrix, x = np.eye(24), ift.full(ift.RGSpace(24), 0.3)
    op, calls = from_matrix(matrix)
    likelihood = fit(op)
    for _ in range(10):
        matrix[0, 0] += 1
        before = len(calls)
        found = numbers(likelihood, x)
    assert len(calls) - before == 4
    for own, wanted in zip(found, numbers(likelihood, x, False)):
        assert_allclose(own, wanted)


@pytest.mark.parametrize("way", ["class", "instance", "config"])
def test_turning_it_off(way):
    op, calls = lookup()
    if way != "config":
        (op if way == "instance" else type(op)).recordable = False
    with ift.config.override(replace_operators=way != "config"):
        numbers(fit(op), ift.full(GRID, 0.1))
        assert calls == [1, 2, 1, 2]
        assert ("replace_operators" if way == "config" else "recordable = False") in report(op)


GENERATOR = np.random.default_rng(0)
DRAWS = {
    "library": lambda: ift.random.current_rng().random(),
    "numpy": lambda: np.random.random(),
    "global": lambda: GENERATOR.random(),
}


@pytest.mark.parametrize("source", DRAWS)
def test_random_draws_are_left_alone(source):
    def result(compiled):
        draw = DRAWS[source]
        np.random.seed(1)
        GENERATOR.bit_generator.state = np.random.default_rng(1).bit_generator.state
        with ift.random.Context(1):
            op, _ = linear(GRID, GRID, lambda x: draw() * x, lambda y: draw() * y)
            return np.hstack([*numbers(fit(op), ift.full(GRID, 0.1), compiled), draw()])

    assert_allclose(result(True), result(False), 1e-12)


def test_probes_leave_the_random_streams_where_they_were():
    likelihood, before = fit(lookup()[0]), (ift.random.getState(), np.random.get_state()[1].copy())
    numbers(likelihood, ift.full(GRID, 0.1))
    assert ift.random.getState() == before[0]
    assert_array_equal(np.random.get_state()[1], before[1])
