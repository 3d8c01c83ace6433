"""What `NumpyOperator` covers, against NumPy, finite differences and JAX."""

import numpy as np
import numpy_functions as functions
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import nifty_cl as ift

# Between them they have each primitive that only NumPy functions bring.
ON_DEVICES = [
    "np.arctan2(x, p) + sp.erf(x) * sp.j0(x) + np.where(x > 0, np.sqrt(x), 0) + x % p",
    "np.interp(A @ x, GRID, y)[:5] + m @ x + x @ n + (S @ x)[0] + m.max(1)",
    "np.fft.ifft2(np.fft.fft2(m) * np.exp(1j * s * V)).real + np.fft.fft(c)",
]


@pytest.mark.parametrize("source", functions.ALL, ids=range(len(functions.ALL)))
def test_value_jacobian_and_adjoint(source):
    functions.check(source)


@pytest.mark.parametrize("source", ON_DEVICES, ids=range(len(ON_DEVICES)))
def test_compiled_in_single_precision(source, device_id):
    functions.check(source, device_id, np.float32, compiled=True)


def _grown(parts):
    def filled(templates, count):
        return st.builds(str.format, st.sampled_from(templates.split("; ")), *[parts] * count)

    return filled(
        "np.sin({}); np.exp(1j * {}.real); abs({} + 0.1); np.conj({}); np.cumsum({}); {}[I];"
        " np.fft.fft({}); np.fft.ifft({}).real; np.fft.irfft({}, 6); np.roll({}, 2); (A @ {})[1:];"
        " np.pad({}, 1, 'reflect')[:6]; sp.erf({}.real); np.clip({}.real, -0.4, 0.7)",
        1,
    ) | filled(
        "({} + {}); ({} * {}); ({} / (2 + abs({}) ** 2)); np.where(V > 0, {}, {});"
        " ({} - {}.mean()); np.convolve({}, {}[:3], 'same'); np.einsum('i,j,j->i', {}, V, {});"
        " np.concatenate([{}[:2], {}[:1:-1]]); np.logaddexp({}.real, {}.real)",
        2,
    )


EXPRESSIONS = _grown(st.recursive(st.sampled_from("xyz"), _grown, max_leaves=6))


@given(EXPRESSIONS, st.integers(0, 99))
def test_random_functions(source, seed):
    functions.check(source, seed=seed)


@settings(max_examples=2)
@given(EXPRESSIONS)
@example("np.fft.irfft(np.log(z) / abs(z), 7) + np.fft.rfft(x, 12)")
def test_against_jax(source):
    jax = pytest.importorskip("jax")
    _, point, change, forward, cotangent, backward = functions.check(source)
    func, _ = functions.function_of(source, jax.numpy, pytest.importorskip("jax.scipy.special"))
    x, y = functions.field(point), functions.field(cotangent)
    jac = ift.JaxOperator(x.domain, y.domain, func)(ift.Linearization.make_var(x)).jac
    functions.assert_close(forward, jac(functions.field(change)).asnumpy(), 1e-11)
    for key, wanted in jac.adjoint(y).asnumpy().items():
        functions.assert_close(backward[key], wanted, 1e-11)


_VIEWS = "{}.T; {}[::-1]; {}[1:]; {}[..., ::2]; {}[None]; {}.reshape(-1); {}.ravel(); {}.real; {}"
_COPIES = "{}.copy(); {} * 2; {}[[0]]; {}.flatten(); np.cumsum({}, 0); np.roll({}, 1, 0)"
_STEPS = [
    *(
        f"{{}} = {form}"
        for form in f"{_VIEWS}; {_COPIES}; {{}}.reshape(-1, 1, order='F')".split("; ")
    ),
    *["{} *= s", "{}[:1] += {}.sum().real", "{}[..., -1:] = s", "{}[::-2] = 0"] * 3,
]
WRITES = st.builds(str.format, st.sampled_from(_STEPS), *[st.sampled_from("abd")] * 2)


@settings(max_examples=30)
@given(st.lists(WRITES, min_size=3, max_size=9))
def test_random_writes_through_views_are_right_or_refused(steps):
    arrays = "np.concatenate([a, b, d, m, c], axis=None)"
    try:
        functions.check("; ".join(["a, b, d = m, c, m[:, 1:]", *steps, arrays]))
    except TypeError as error:
        assert "may or may not share its memory" in str(error)
        assert "reshape" in "".join(steps) or "ravel" in "".join(steps)
