"""The one linear solve, the one fixed-order sum, and the order of SciPy's vectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.base.mpi import tree_sum
from nifty_cl.fields.packing import RealCoordinates
from nifty_cl.objectives.flat_operator import summing
from nifty_cl.solvers.linear.solve import Result, from_zero, solve

LINE = ift.RGSpace(4)


class Refusing(ift.IterationController):
    def start(self, energy):
        return self.ERROR


def solved(diagonal, controller):
    op = ift.makeOp(ift.makeField(LINE, np.array(diagonal, float)))
    return solve(from_zero(op, ift.full(LINE, 1.0)), controller)


def test_statistics():
    solution = solved([1, 2, 2, 5], ift.GradientNormController(1e-10))
    assert_allclose(solution.x.asnumpy(), [1, 0.5, 0.5, 0.2])
    assert solution.result is Result.CONVERGED and solution.statistics.steps == 3
    first = solved([1, 2, 2, 5], ift.GradientNormController(iteration_limit=1))
    assert first.result is Result.ITERATION_LIMIT and not first.has_failed
    assert_allclose(first.statistics[:3], [1, 1.2, 0.8])


@pytest.mark.parametrize(
    "diagonal, controller, result",
    [
        ([1, -9, 1, 1], ift.GradientNormController(1e-10), Result.NOT_POSITIVE_DEFINITE),
        ([1, np.nan, 1, 1], ift.GradientNormController(1e-10), Result.NOT_FINITE),
        ([1, 1, 1, 1], Refusing(), Result.ABORTED),
    ],
)
def test_failures(diagonal, controller, result):
    solution = solved(diagonal, controller)
    assert (solution.result, solution.has_failed) == (result, True)
    assert solution.status == ift.IterationController.ERROR


@given(st.integers(1, 200))
def test_sums_have_the_order_of_a_binary_tree(count):
    rng = np.random.default_rng(count)
    terms = level = list(rng.normal(size=(count, 5)) * 10.0 ** rng.integers(-8, 8, (count, 1)))
    while len(level) > 1:
        level = [sum(level[k : k + 2]) for k in range(0, len(level), 2)]
    arrays = [ift.AnyArray(term.copy()) for term in terms]
    for work in summing(arrays):
        work()
    assert_array_equal([tree_sum(terms), arrays[0].asnumpy()], [level[0]] * 2)


def test_real_coordinates_follow_the_keys(device_id):
    parts = {"a": np.float32([1, 2, 3]), "b": np.array([4 + 5j]), "c": np.array([6])}
    fields = {key: ift.makeField(ift.RGSpace(len(v)), v) for key, v in parts.items()}
    coordinates = RealCoordinates(x := ift.MultiField.from_dict(fields).at(device_id))
    assert_array_equal(coordinates.vector(x), np.arange(1.0, 7), strict=True)
    back = coordinates.field(np.arange(1.0, 7))
    assert back.dtype == x.dtype | {"c": float} and back.device_id == x.device_id
    assert_array_equal(back["b"].asnumpy(), [4 + 5j])
