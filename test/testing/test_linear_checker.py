import numpy as np
import pytest

import nifty_cl as ift

GRID = ift.makeDomain(ift.RGSpace(12))
WEIGHTS = np.linspace(1.0, 2.0, 12)


@pytest.fixture(autouse=True)
def two_simulated_devices():
    with ift.config.override(simulated_devices=2):
        yield


class Planted(ift.EndomorphicOperator):
    """Twice the identity, but for the modes that are given."""

    def __init__(self, times=None, adjoint=None, inverse=None, adjoint_inverse=None):
        self._domain, self._capability = GRID, 15 if inverse or adjoint_inverse else 3
        self._modes = {1: times, 2: adjoint, 4: inverse, 8: adjoint_inverse}

    def apply(self, x, mode):
        self._check_input(x, mode)
        if self._modes[mode] is None:
            return x * (2 if mode & 3 else 0.5)
        result = self._modes[mode](x)
        return result if isinstance(result, ift.Field | list) else ift.makeField(GRID, result)


def both(function):
    return Planted(function, function)


def overwrite(x):
    x.val[0] = 1
    return x


def overwrite_past_the_lock(x):
    x.raw.setflags(write=True)  # CuPy's raw arrays are always writable.
    x.raw[0] = 1.0
    return 2 * x


def drifting():
    factors = iter(np.arange(2.0, 100))
    return both(lambda x: x * next(factors))


BUGS = {
    "shifted": (lambda: both(lambda x: np.roll(x.val, 1)), "adjointness"),
    "slightly scaled adjoint": (lambda: Planted(adjoint=lambda x: x * 2.000001), "adjointness"),
    "tiny and wrong": (lambda: Planted(lambda x: x * 1e-30, lambda x: x * 2e-30), "adjointness"),
    "offset": (lambda: both(lambda x: x + 1e-6), "linearity"),
    "absolute value": (lambda: both(abs), "linearity"),
    "non-linear adjoint": (lambda: Planted(adjoint=lambda x: x * x), "linearity"),
    "inverse": (lambda: Planted(None, None, lambda x: x / 3, lambda x: x / 3), "inverse"),
    "adjoint inverse": (lambda: Planted(adjoint_inverse=lambda x: x / 3), "adjointness"),
    "nan": (lambda: both(lambda x: x * np.nan), "finiteness"),
    "no field": (lambda: both(lambda x: [1]), "output type"),
    "domain": (lambda: both(lambda x: x.cast_domain(ift.UnstructuredDomain(12))), "output domain"),
    "write": (lambda: both(overwrite), "untouched input"),
    "raw write": (lambda: both(overwrite_past_the_lock), "untouched input"),
    "ends on the host": (lambda: both(lambda x: x.asnumpy()), "output device"),
    "round trip": (lambda: both(lambda x: x.at(-1).at(x.device_id)), "device copies"),
    "uploads a constant": (lambda: both(lambda x: x.val * WEIGHTS), "device copies"),
    "branch": (lambda: both(lambda x: x * (3 + x.device_id)), "agreement of devices"),
    "state": (drifting, "repeatability"),
}


@pytest.mark.parametrize("bug", BUGS)
@pytest.mark.parametrize("seed", range(3))
def test_a_planted_bug_is_named(bug, seed):
    build, prop = BUGS[bug]
    with ift.random.Context(seed), pytest.raises(AssertionError, match=f"^{prop}: "):
        ift.check_linear_operator(build())


def test_complex_bugs():
    with pytest.raises(AssertionError, match="^adjointness"):
        ift.check_linear_operator(both(lambda x: 1j * x), complex, complex)
    with pytest.raises(AssertionError, match="^linearity.*reals"):
        ift.check_linear_operator(ift.ConjugationOperator(GRID), complex, complex)
    ift.check_linear_operator(ift.ConjugationOperator(GRID), complex, complex, only_r_linear=True)


def test_one_percent_is_found_on_a_large_grid_in_single_precision():
    grid = ift.RGSpace(100_000)
    op = ift.FunctionOperator(grid, grid, lambda x: x, lambda y: 1.01 * y)
    with pytest.raises(AssertionError, match="^adjointness"):
        ift.check_linear_operator(op, np.float32, np.float32)


def test_switches_relax_their_checks():
    ift.check_linear_operator(BUGS["round trip"][0](), no_device_copies=False)
    relaxed = {"assert_fixed_device": False, "no_device_copies": False}
    ift.check_linear_operator(BUGS["ends on the host"][0](), **relaxed)
    ift.check_linear_operator(BUGS["slightly scaled adjoint"][0](), rtol=1e-4)
    ift.check_linear_operator(BUGS["offset"][0](), atol=1e-4)


def test_further_devices_are_checked_on_request():
    op = both(lambda x: x if x.device_id < 1 else x.at(0))
    ift.check_linear_operator(op)
    with pytest.raises(AssertionError, match="^output device"):
        ift.check_linear_operator(op, force_device_ids=[1])


def test_precision_is_checked_on_request():
    op = both(lambda x: x.astype(np.float64))
    ift.check_linear_operator(op, np.float32, np.float32)
    with pytest.raises(AssertionError, match="^precision"):
        ift.check_linear_operator(op, np.float32, np.float32, assert_fixed_precision=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex64])
def test_correct_operators_pass_for_many_seeds(dtype, rng):
    wide_range = ift.makeOp(ift.makeField(GRID, np.logspace(-6, 6, 12)))
    operators = [
        ift.HartleyOperator(ift.RGSpace((16, 9))),
        ift.ContractionOperator(GRID, None),
        ift.ScalingOperator(ift.DomainTuple.scalar_domain(), 1e-9),
        ift.MatrixProductOperator(GRID, rng.normal(size=(12, 12))),
        ift.NullOperator(GRID, GRID),
        wide_range,
    ]
    for seed in range(25):
        with ift.random.Context(seed):
            for op in operators:
                ift.check_linear_operator(op, dtype, dtype, _device_ids=[-1])


def test_the_users_stream_and_guards_are_left_alone():
    before = ift.random.getState()
    with ift.config.override(fail_on_device_copy=True):
        ift.check_linear_operator(Planted())
        ift.check_operator(Planted().exp(), ift.full(GRID, 0.3), ntries=2)
        assert ift.config.get("fail_on_device_copy")
    with pytest.raises(AssertionError):
        ift.check_linear_operator(both(abs))
    assert ift.random.getState() == before


def test_an_error_of_the_operator_says_where_it_happened():
    with pytest.raises(TypeError) as caught:
        ift.check_linear_operator(both(lambda x: np.asarray(x.val)))
    assert "times of Planted" in caught.value.__notes__[0]


def test_bad_arguments():
    with pytest.raises(TypeError, match="op must be of type LinearOperator"):
        ift.check_linear_operator(Planted().exp())
    with pytest.raises(ValueError, match="rtol must be non-negative"):
        ift.check_linear_operator(Planted(), rtol=-1)
    with pytest.raises(RuntimeError, match="device_id=5"):
        ift.check_linear_operator(Planted(), force_device_ids=[5])
