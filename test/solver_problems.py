"""Energies and linear models on NumPy arrays that work with either library."""

import numpy as np


def array_energy(ift, start, value, gradient, hessian=None, longest=None, device_id=-1):
    """An Energy of NumPy functions. Its `log` lists the positions of all that derive from it."""
    domain = ift.makeDomain(ift.UnstructuredDomain(len(start)))

    def field(values):
        return ift.makeField(domain, np.asarray(values, start.dtype)).at(device_id)

    class Metric(ift.EndomorphicOperator):
        def __init__(self, matrix):
            self._domain, self._capability, self.matrix = domain, 15, matrix

        def apply(self, x, mode):
            v = x.asnumpy()
            return field(self.matrix @ v if mode < 4 else np.linalg.solve(self.matrix, v))

    class Logged(ift.Energy):
        log, gradients = [], []

        def __init__(self, position):
            super().__init__(position)
            self.x = position.asnumpy()
            self.log.append(self.x)

        def at(self, position):
            return Logged(position)

        @property
        def value(self):
            return float(value(self.x.astype(float)))

        @property
        def gradient(self):
            self.gradients.append(self.x)
            return field(gradient(self.x))

        @property
        def metric(self):
            return Metric(hessian(self.x))

        def apply_metric(self, x):
            return self.metric(x)

        def longest_step(self, direction):
            return longest

    return Logged(field(start))


def rugged(rng, size):
    """A smooth function that is not convex, its gradient, and a metric."""
    mix, shift = rng.normal(size=(2 * size, size)), rng.normal(size=2 * size)
    mix *= np.exp(rng.normal(size=size)) / np.sqrt(size)

    def residual(x):
        return np.sinh(mix @ x) - 3 * shift

    def jacobian(x):
        return np.cosh(mix @ x)[:, None] * mix

    return (
        lambda x: (residual(x) @ residual(x) + x @ x) / 2,
        lambda x: jacobian(x).T @ residual(x) + x,
        lambda x: jacobian(x).T @ jacobian(x) + np.eye(size),
    )


def matrix_operator(ift, matrix, domain=None):
    """A dense matrix as a user's operator, which computes on the host."""

    class Dense(ift.LinearOperator):
        def __init__(self):
            self._domain = ift.makeDomain(domain or ift.UnstructuredDomain(matrix.shape[1]))
            self._target = ift.makeDomain(ift.UnstructuredDomain(matrix.shape[0]))
            self._capability = 3

        def apply(self, x, mode):
            self._check_input(x, mode)
            values = (matrix if mode == 1 else matrix.conj().T) @ x.asnumpy()
            if values.dtype.kind == x.dtype.kind:
                values = values.astype(x.dtype)
            return ift.makeField(self._tgt(mode), values).at(x.device_id)

    return Dense()


def vector(ift, values):
    values = np.asarray(values)
    return ift.makeField(ift.UnstructuredDomain(len(values)), values)


def flat(field):
    values = field.asnumpy()
    return np.concatenate([*map(np.ravel, values.values())]) if isinstance(values, dict) else values
