"""Seeded random array programs and operator graphs, for holding the compiler against NumPy."""

import math

import numpy as np

import nifty_cl as ift
from nifty_cl.arrays import fourier, indexing, primitives

SHAPES = [(12,), (4, 6), (3, 5), (2, 3, 4), (1, 7), (40, 3), (130,)]
FUNCTIONS = ["sin", "cos", "tanh", "sigmoid", "softplus", "arctan", "sinc"]


def _axis(rng, x):
    return int(rng.integers(x.ndim))


def _axes(rng, x):
    return tuple(sorted(map(int, rng.choice(x.ndim, rng.integers(1, x.ndim + 1), replace=False))))


def _partner(rng, pool, x):
    """Another array that broadcasts against `x`."""
    fitting = [y for y in pool if y.shape == x.shape or y.size == 1 and y.ndim <= x.ndim]
    return fitting[rng.integers(len(fitting))]


def _constant(rng, x):
    shape = [n if rng.random() < 0.7 else 1 for n in x.shape]
    return ift.DeviceConstant(rng.normal(size=shape)).like(x)


def _sliced(rng, pool, x):
    def cut(n):
        start, step = int(rng.integers(n)), int(rng.choice([1, 1, 2, -1, -3]))
        return slice(start, None, step) if rng.random() < 0.7 else slice(None)

    return x[tuple(map(cut, x.shape))]


def _reshaped(rng, pool, x):
    divisors = [n for n in range(1, x.size + 1) if x.size % n == 0]
    return x.reshape(int(rng.choice(divisors)), -1) if rng.random() < 0.8 else x.reshape(-1)


def _table(rng, count, size):
    distinct = count <= size and rng.random() < 0.5
    return indexing.IndexMap(rng.choice(size, count, replace=not distinct), size)


def _gathered(rng, pool, x):
    axis = _axis(rng, x)
    return indexing.gather(x, _table(rng, int(rng.integers(1, 30)), x.shape[axis]), axis)


def _scattered(rng, pool, x):
    axis = _axis(rng, x)
    return indexing.scatter_add(x, _table(rng, x.shape[axis], int(rng.integers(1, 30))), axis)


def _masked(rng, pool, x):
    axis = _axis(rng, x)
    length = x.shape[axis]
    table = indexing.IndexMap(rng.permutation(length)[: rng.integers(1, length + 1)], length)
    kept, other = (
        indexing.gather(x, table, axis),
        indexing.gather(pool[0].ravel()[:1] + x, table, axis),
    )
    return indexing.scatter_add(kept * _constant(rng, kept) - other * 0.5, table, axis)


def _sparse(rng, pool, x):
    from scipy.sparse import csr_array

    axis = _axis(rng, x)
    dense = rng.normal(size=(5, x.shape[axis])) * (rng.random((5, x.shape[axis])) < 0.6)
    return indexing.sparse_product(x, indexing.SparseMatrix.from_scipy(csr_array(dense)), axis)


def _there_and_back(rng, pool, x):
    axes = _axes(rng, x)
    if x.dtype.kind == "c":
        return fourier.fftn(0.3 * fourier.fftn(x, axes), axes, forward=False)
    if rng.random() < 0.5:
        return fourier.hartley(fourier.hartley(x, axes) * 0.3, axes)
    return fourier.irfftn(fourier.rfftn(x, axes), axes, x.shape[axes[-1]])


DIFFERENTIABLE_STEPS = [
    lambda rng, pool, x: x + _partner(rng, pool, x),
    lambda rng, pool, x: x - _partner(rng, pool, x),
    lambda rng, pool, x: x * _partner(rng, pool, x),
    lambda rng, pool, x: x / (2 + abs(_partner(rng, pool, x).real)),
    lambda rng, pool, x: x * _constant(rng, x) * 0.7 * _constant(rng, x),
    lambda rng, pool, x: (1 - x) * (0.5 + 0.25j),
    lambda rng, pool, x: -x.conjugate(),
    lambda rng, pool, x: x.imag + x.real,
    lambda rng, pool, x: np.tanh(x.real),
    lambda rng, pool, x: x - np.max(x.real, _axes(rng, x), keepdims=True),
    lambda rng, pool, x: np.where(_constant(rng, x) > 0, x, 0.5),
    lambda rng, pool, x: np.transpose(x, rng.permutation(x.ndim).tolist()),
    lambda rng, pool, x: np.flip(x, _axis(rng, x)),
    lambda rng, pool, x: np.roll(x, int(rng.integers(-9, 9)), _axes(rng, x)),
    lambda rng, pool, x: np.broadcast_to(x[None], (3, *x.shape)),
    lambda rng, pool, x: np.concatenate([x, _constant(rng, x) + x, x], _axis(rng, x)),
    lambda rng, pool, x: np.stack([x, 2 * x], _axis(rng, x)),
    lambda rng, pool, x: primitives.total(x, _axes(rng, x))[None],
    lambda rng, pool, x: primitives.running_sum(x, _axis(rng, x)),
    lambda rng, pool, x: fourier.hartley(x, _axes(rng, x)),
    lambda rng, pool, x: fourier.fftn(x, _axes(rng, x)),
    *[_sliced, _sliced, _reshaped, _reshaped, _gathered, _scattered, _masked, _sparse],
    _there_and_back,
]
STEPS = [
    *DIFFERENTIABLE_STEPS,
    lambda rng, pool, x: x / (2 + abs(_partner(rng, pool, x))),
    lambda rng, pool, x: x.real.ptw_with_deriv(rng.choice(FUNCTIONS))[rng.integers(2)],
    lambda rng, pool, x: np.maximum(x.real, 0.1) + np.sqrt(np.minimum(abs(x), 2)),
    lambda rng, pool, x: np.einsum("...i,...j->...ij", x[..., :2], x[..., :3]),
]


def grown(seed, pool, steps, choices=STEPS):
    """Extend a list of arrays by random work on them, and return the last three."""
    rng, pool = np.random.default_rng(seed), list(pool)
    for _ in range(steps):
        x = pool[-min(len(pool), int(rng.geometric(0.6)))]
        result = choices[rng.integers(len(choices))](rng, pool, x)
        if result.size < 3000 and result.ndim <= 4:
            pool.append(result)
    return pool[-3:]


def random_input(rng, dtype, special):
    shape = SHAPES[rng.integers(len(SHAPES))]
    values = rng.normal(size=shape).astype(dtype)
    if special:
        values.flat[rng.integers(math.prod(shape))] = rng.choice([np.nan, np.inf, -np.inf])
    return values


def random_operator(seed, is_complex):
    """A graph over two keys that shares subexpressions."""
    rng = np.random.default_rng(seed)
    grid = ift.RGSpace([(6, 5), (12,), (3, 2, 4)][rng.integers(3)])

    def field(domain=grid):
        return ift.makeField(domain, rng.normal(size=domain.shape))

    def through(op):
        return op.adjoint @ ift.makeOp(field(op.target)) @ op

    number = ift.Variable(ift.DomainTuple.scalar_domain(), "b").broadcast(0, grid)
    pool = [number, ift.Variable(grid, "a")]
    transform = ift.FFTOperator if is_complex else ift.HartleyOperator
    steps = [
        lambda op: op + pool[rng.integers(len(pool))],
        lambda op: op * pool[rng.integers(len(pool))],
        lambda op: 0.5 * op - field(),
        lambda op: (0.2 * op).ptw(rng.choice(["sin", "exp", "tanh"])),
        lambda op: through(ift.MaskOperator(field() > 0)) @ op,
        lambda op: through(transform(grid)) @ op,
        lambda op: through(ift.FieldZeroPadder(grid, [n + 3 for n in grid.shape])) @ op,
        lambda op: ift.HarmonicSmoothingOperator(grid, 0.1) @ op,
        lambda op: op - op.integrate().broadcast(0, grid),
        lambda op: op.conjugate(),
    ]
    for _ in range(6):
        pool.append(steps[rng.integers(len(steps))](pool[-1]))
    return pool[-1] + pool[0] * pool[1]
