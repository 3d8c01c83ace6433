"""NumPy calls in many spellings give the same results recorded as they do plainly."""

import numpy as np
import pytest

import nifty_cl as ift

GRID = ift.UnstructuredDomain((4, 6))
ORDER, ROWS = np.array([1, 0]), np.array([3, 0, 0, -1])


def converted_error(a):
    try:
        return a * float(a[0, 0].real)
    except Exception as error:
        raise ValueError("no number") from error


def wide_stack(a):
    terms = [np.sin(a * (k + 2)) for k in range(24)]
    constants = np.random.default_rng(0).normal(size=(24, 26, 4, 6))
    rows = [sum(constants[k], term) for k, term in enumerate(terms)]
    return np.stack(rows) * 2


FORMS = {
    "axes as an array": lambda a: np.transpose(a, np.argsort(ORDER)),
    "axes by keyword": lambda a: np.transpose(a, axes=ORDER),
    "moveaxis": lambda a: np.moveaxis(a, ORDER, ORDER[::-1]),
    "roll by arrays": lambda a: np.roll(a, ORDER, ORDER),
    "roll along an array": lambda a: np.roll(a, (1, -8), axis=ORDER),
    "flat roll": lambda a: np.roll(a, np.int64(3)),
    "shape as an array": lambda a: a.reshape(np.array([6, 4])),
    "tile": lambda a: np.tile(a, ORDER + 1),
    "pad": lambda a: np.pad(a, np.array([[1, 2], [0, 1]])),
    "split": lambda a: np.split(a, np.array([1, 3]), axis=-1)[1],
    "sum along a 0-d array": lambda a: np.sum(a, axis=np.array(1)),
    "sum by keywords": lambda a: np.sum(a=a, axis=-1, keepdims=True),
    "sum of nothing": lambda a: np.sum(a, axis=()),
    "cumsum": lambda a: np.cumsum(a, -1) + np.cumsum(a).reshape(4, 6),
    "where with a list": lambda a: np.where(a.real > 0, a, [1, 2, 3, 4, 5, 6]),
    "where with scalars": lambda a: np.where(a.real > 0, np.float32(2), 1j),
    "mask as a list": lambda a: np.where([True, False] * 3, a, 0),
    "range": lambda a: a * range(6) + (a.real > range(6)),
    "fancy": lambda a: a[ROWS, ::-2] + a[[0], None, :3][0],
    "fortran order": lambda a: a.T.reshape(6, 4, order="F") + a.ravel("F").reshape(6, 4),
    "small integers": lambda a: (a.real > 0).astype(np.uint8).T[::2].reshape(-1) * 1.5,
    "integers": lambda a: np.floor(3 * a.real).astype(int) // 2 * a,
    "half precision": lambda a: a.real.astype(np.float16).astype(float),
    "negative zero": lambda a: np.copysign(a.real, -0.0) + np.arctan2(-0.0, a.real) + 0.0 * a,
    "einsum": lambda a: np.einsum("ij,kj->ik", a, a),
    "concatenate": lambda a: np.concatenate((a, np.ones((4, 1)), a[:, :0]), axis=-1),
    "reductions": lambda a: a.mean(0) + a.real.max() + np.add.reduce(a, 0),
    "powers": lambda a: abs(a) ** 2.5 + 2.0**a + a**-1,
    "clip": lambda a: np.clip(a.real, None, 0.2),
    "an error of another kind": converted_error,
    "hundreds of buffers": wide_stack,
}


class Form(ift.Operator):
    recordable = True

    def __init__(self, function, shape):
        self._domain, self._function = ift.makeDomain(GRID), function
        self._target = ift.makeDomain(ift.UnstructuredDomain(shape))

    def apply(self, x):
        return ift.makeField(self._target, self._function(x.val))


@pytest.mark.parametrize("name", FORMS)
def test_form(name, device_id):
    dtypes = [np.float64] if FORMS[name] is wide_stack else [np.float64, np.complex128]
    for dtype in dtypes:
        fields = [ift.from_random(GRID, dtype=dtype, device_id=device_id) for _ in range(2)]
        op = Form(FORMS[name], FORMS[name](fields[0].val).shape)
        compiled = ift.compile(op)
        with ift.config.override(compile_min_size=0):
            for x in fields:
                found, wanted = compiled(x), op(x)
                assert (found.dtype, found.device_id) == (wanted.dtype, wanted.device_id)
                np.testing.assert_allclose(found.asnumpy(), wanted.asnumpy(), 1e-12, 1e-13)
        (model,) = list(op._compiled_models.values())[-1:]
        assert model.refusal is None
