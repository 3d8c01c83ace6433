"""Conjugate gradient against dense solutions and the incumbent's steps."""

import numpy as np
import pytest

import nifty_cl as ift

SPACE = ift.UnstructuredDomain(30)


def problem(library, is_complex=False):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(30, 30)) + (1j * rng.normal(size=(30, 30)) if is_complex else 0)
    matrix, b = root @ root.conj().T / 30 + np.diag(np.linspace(0.5, 9, 30)), rng.normal(size=30)
    space = library.UnstructuredDomain(30)
    return matrix, b, library.MatrixProductOperator(space, matrix), library.makeField(space, b)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("preconditioned", [False, True])
def test_dense_solution(dtype, is_complex, preconditioned, device_id):
    matrix, b, op, source = problem(ift, is_complex)
    source = source.astype(dtype).at(device_id)
    inverse = ift.makeOp(ift.makeField(SPACE, 1 / matrix.diagonal().real))
    tolerance = 100 * float(np.finfo(dtype).eps)
    solver = ift.ConjugateGradient(ift.GradientNormController(tolerance, iteration_limit=200), 7)
    end, status = solver(
        ift.QuadraticEnergy(0 * source, op, source), inverse if preconditioned else None
    )
    assert status == ift.IterationController.CONVERGED
    assert (end.position.device_id, ift.to_real(end.position.dtype)) == (device_id, dtype)
    wanted = np.linalg.solve(matrix, b)
    np.testing.assert_allclose(end.position.asnumpy(), wanted, atol=10 * tolerance)
    assert end.value == pytest.approx(-0.5 * (b @ wanted).real, rel=tolerance)


def test_a_users_controller_may_keep_the_energies_and_sees_the_incumbents(incumbent):
    def steps(library):
        class Keeper(library.IterationController):
            def start(self, energy):
                self.seen = [energy]
                return self.CONTINUE

            def check(self, energy):
                self.seen.append(energy)
                return self.CONVERGED if len(self.seen) > 9 else self.CONTINUE

        *_, op, b = problem(library)
        library.ConjugateGradient(keeper := Keeper(), 4)(library.QuadraticEnergy(b, op, b))
        return [[e.value, e.gradient_norm, *e.position.asnumpy()] for e in keeper.seen]

    with ift.config.override(compile_min_size=0):
        np.testing.assert_allclose(steps(ift), steps(incumbent), 1e-9)


@pytest.mark.parametrize("factor", [-1.0, 0.0, np.nan])
def test_an_operator_that_is_not_positive_ends_in_an_error_at_the_start(factor, device_id):
    b = ift.full(SPACE, 1.0, device_id)
    start = ift.QuadraticEnergy(0 * b, ift.ScalingOperator(SPACE, factor), b)
    end, status = ift.ConjugateGradient(ift.GradientNormController(iteration_limit=5))(start)
    assert status == ift.IterationController.ERROR
    assert not end.position.asnumpy().any()


def test_an_exact_start_is_converged():
    b = ift.full(SPACE, 1.0)
    start = ift.QuadraticEnergy(b, ift.ScalingOperator(SPACE, 1.0), b)
    end, status = ift.ConjugateGradient(ift.GradientNormController(iteration_limit=5))(start)
    assert (status, end.gradient_norm) == (ift.IterationController.CONVERGED, 0)


def test_keys_of_several_dtypes(device_id):
    domain = {"a": SPACE, "b": ift.RGSpace(3), "c": ift.RGSpace(5)}
    dtypes = {"a": np.float32, "b": np.float64, "c": np.complex128}
    b = ift.from_random(domain, dtype=dtypes, device_id=device_id)
    diagonal = ift.from_random(domain, "uniform", low=1.0, high=2.0)
    solver = ift.ConjugateGradient(ift.GradientNormController(iteration_limit=25))
    found = solver(ift.QuadraticEnergy(0 * b, ift.makeOp(diagonal), b))[0].position
    assert found.dtype == dtypes
    assert (found - b / diagonal).norm() < 1e-5
