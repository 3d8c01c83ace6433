import numpy as np
import pytest
from solver_problems import flat, matrix_operator, vector

import nifty_cl as ift


def exact():
    return ift.GradientNormController(tol_rel_gradnorm=1e-12, iteration_limit=40)


def linear_model(lib):
    rng = np.random.default_rng(1)
    matrix, noise, signal = rng.normal(size=(4, 6)), rng.uniform(1, 2, 4), rng.uniform(0.1, 9, 6)
    N, S = (lib.makeOp(vector(lib, values), sampling_dtype=float) for values in (noise, signal))
    curvature = matrix.T @ (matrix / noise[:, None]) + np.diag(1 / signal)
    return matrix_operator(lib, matrix), N, S, curvature


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_inverse_is_that_of_the_matrix(device_id, dtype):
    R, N, S, matrix = linear_model(ift)
    controller = ift.GradientNormController(tol_rel_gradnorm=50 * np.finfo(dtype).eps)
    op = ift.WienerFilterCurvature(R, N, S, controller)
    x = ift.from_random(op.domain, dtype=dtype, device_id=device_id)
    for result in op.inverse_times(x), op.adjoint_inverse_times(x), op.inverse.adjoint(x):
        assert (result.dtype, result.device_id) == (dtype, device_id)
        np.testing.assert_allclose(
            flat(result), np.linalg.solve(matrix, flat(x)), atol=1e4 * np.finfo(dtype).eps
        )


def test_missing_forward_mode_is_solved_for():
    R, N, S, matrix = linear_model(ift)
    inner = ift.WienerFilterCurvature(R, N, S, controller := exact()).inverse
    inner._capability = inner.INVERSE_TIMES
    x = ift.from_random(inner.domain)
    result = ift.InversionEnabler(inner, controller, S)(x)
    np.testing.assert_allclose(flat(result), np.linalg.solve(matrix, flat(x)))


@pytest.mark.parametrize("from_zero", [False, True])
@pytest.mark.parametrize("preconditioned", [False, True])
@pytest.mark.parametrize("from_inverse", [False, True])
def test_unconverged_samples_match_incumbent(incumbent, from_zero, preconditioned, from_inverse):
    results = []
    for lib in ift, incumbent:
        R, N, S, _ = linear_model(lib)
        controller = lib.GradientNormController(iteration_limit=2)
        op = lib.SamplingEnabler(
            lib.SandwichOperator.make(R, N.inverse),
            S.inverse,
            controller,
            S.inverse if preconditioned else None,
            from_zero,
        )
        curvature = lib.WienerFilterCurvature(R, N, S, controller, controller)
        with lib.random.Context(5):
            fields = [*op.special_draw_sample(from_inverse), curvature.draw_sample(from_inverse)]
        results.append([flat(x) for x in (*fields, curvature.inverse(fields[0]))])
    np.testing.assert_allclose(*results, rtol=1e-10)


def test_samples_have_the_inverse_as_covariance():
    R, N, S, matrix = linear_model(ift)
    op = ift.WienerFilterCurvature(R, N, S, None, exact())
    white = np.array([flat(op.draw_sample(True)) for _ in range(100)]) @ np.linalg.cholesky(matrix)
    np.testing.assert_allclose(white.T @ white / 100, np.eye(6), atol=0.45)


def test_likelihood_may_see_only_some_keys(device_id):
    R, N, _, _ = linear_model(ift)
    prior = ift.ScalingOperator({"a": R.domain, "b": R.target}, 2.0, float)
    op = ift.SamplingEnabler(ift.SandwichOperator.make(R.ducktape("a"), N), prior, exact())
    source, sample = op.special_draw_sample(True, device_id)
    assert set(sample.device_id.values()) == {device_id}
    np.testing.assert_allclose(flat(op(sample)), flat(source), atol=1e-10)


def test_bad_input():
    R, N, S, _ = linear_model(ift)
    with pytest.raises(ValueError, match="iteration_controller must be given"):
        ift.WienerFilterCurvature(R, N, S).inverse(ift.full(R.domain, 1.0))
    with pytest.raises(ValueError, match="covariance N"):
        ift.WienerFilterCurvature(R, S, N)
    with pytest.raises(ValueError, match="target of op"):
        ift.InversionEnabler(R, exact())
