"""Fit a Gaussian to a posterior by minimising a sampled Kullback-Leibler divergence."""

from typing import Any

import numpy as np

from ...algebra.keys import Variable
from ...algebra.operator import is_operator
from ...algebra.structural import DomainChangerAndReshaper
from ...base.checks import check_real, check_type, describe
from ...base.dtypes import inexact
from ...base.memory import require_memory
from ...domains.domain import UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from ...domains.multi_domain import MultiDomain, check_same_domain
from ...fields.field import Field
from ...fields.multi_field import MultiField
from ...operators import Multifield2Vector
from .cholesky import DiagonalSelector, GaussianEntropy, LowerTriangularInserter
from .stochastic import StochasticEnergyAdapter, real_draw_like


class _GaussianVI:
    """What both families share. Their parameters are flat vectors."""

    def __init__(self, position: Any, hamiltonian: Any) -> None:
        domain = check_type("position", position, (Field, MultiField)).domain
        if not is_operator(hamiltonian):
            raise TypeError(f"hamiltonian must be an energy operator, got {describe(hamiltonian)}")
        check_same_domain("position", domain, hamiltonian.domain)
        self._hamiltonian, self._vector = hamiltonian, UnstructuredDomain(domain.size)
        self._flatten: Any = (
            Multifield2Vector(domain)
            if isinstance(domain, MultiDomain)
            else DomainChangerAndReshaper(domain, DomainTuple.make(self._vector))
        )
        start = self._flatten(position)
        if start.dtype.kind == "c":
            raise TypeError(f"position must be real, got dtype {position.dtype}")
        self._start = start.astype(inexact(start.dtype))
        self._latent = Variable(self._vector, "latent")

    def _set_up(
        self, spread: dict[str, Field], deviation: Any, diagonal: Any, *sampling: Any
    ) -> None:
        """`deviation` maps the `spread` and a latent draw to a sample's distance from the mean."""
        like = self._start
        spread = {key: value.astype(like.dtype).at(like.backend) for key, value in spread.items()}
        self._generator = self._flatten.adjoint @ (Variable(self._vector, "mean") + deviation)
        self._entropy = GaussianEntropy(diagonal.target) @ diagonal
        self._KL = StochasticEnergyAdapter.make(
            MultiField.from_dict({"mean": like, **spread}),
            self._hamiltonian @ self._generator + self._entropy,
            ["latent"],
            *sampling,
        )

    @property
    def mean(self) -> Any:
        """The Gaussian's mean."""
        return self._flatten.adjoint_times(self._KL.position["mean"])

    @property
    def entropy(self) -> Field:
        """The negative entropy of the Gaussian, as in the divergence. See `GaussianEntropy`."""
        return self._entropy.force(self._KL.position)

    @property
    def KL(self) -> StochasticEnergyAdapter:
        """The Kullback-Leibler divergence at the present parameters, up to a constant."""
        return self._KL

    def draw_sample(self, device_id: Any = -1) -> Any:
        """Draw from the Gaussian, and put the sample on `device_id`."""
        parameters = self._KL.position
        latent = real_draw_like(self._latent.domain, parameters)
        return self._generator(MultiField.union([parameters, latent])).at(device_id)

    def minimize(self, minimizer: Any) -> None:
        """Improve the parameters with one call of `minimizer`, such as an `ADVIOptimizer`."""
        self._KL, _ = minimizer(self._KL)


class MeanFieldVI(_GaussianVI):
    """Approximates the posterior ``exp(−hamiltonian)`` by an independent Gaussian for each pixel.

    A sample is ``x = mean + std · ξ``, with standard normal ``ξ``. The mean starts at `position`,
    and the standard deviation at `initial_sig`, a positive number or field. The other arguments are
    those of `StochasticEnergyAdapter.make`.
    """

    def __init__(
        self,
        position: Any,
        hamiltonian: Any,
        n_samples: int,
        mirror_samples: bool,
        initial_sig: Any = 1,
        comm: Any = None,
        nanisinf: bool = False,
    ) -> None:
        super().__init__(position, hamiltonian)
        if isinstance(initial_sig, Field | MultiField):
            check_same_domain("initial_sig", initial_sig.domain, position.domain)
            start = self._flatten(initial_sig)
            if bad := start.size - int((start > 0).astype(int).s_sum()):
                raise ValueError(f"initial_sig must be positive, got {bad} entries that are not")
        else:
            start = Field.full(self._vector, check_real("initial_sig", initial_sig, positive=True))
        std = Variable(self._vector, "std").abs()
        sampling = n_samples, mirror_samples, comm, nanisinf
        self._set_up({"std": start}, std * self._latent, std, *sampling)

    @property
    def std(self) -> Any:
        """The Gaussian's standard deviation."""
        return self._flatten.adjoint_times(self._KL.position["std"].abs())


class FullCovarianceVI(_GaussianVI):
    """Approximates the posterior ``exp(−hamiltonian)`` by a Gaussian with a full covariance.

    A sample is ``x = mean + L ξ``, with standard normal ``ξ`` and a lower triangular matrix ``L``.
    For ``n`` unknowns, ``L`` is ``n × n``. It starts as the number `initial_sig` times the
    identity, and its entries are ``KL.position["cov"]``. The arguments are those of `MeanFieldVI`.
    """

    def __init__(
        self,
        position: Any,
        hamiltonian: Any,
        n_samples: int,
        mirror_samples: bool,
        initial_sig: float = 1,
        comm: Any = None,
        nanisinf: bool = False,
    ) -> None:
        super().__init__(position, hamiltonian)
        sigma, n = check_real("initial_sig", initial_sig, positive=True), self._vector.size
        require_memory(f"a full covariance of {n} parameters", 32 * n * n)
        inserter = LowerTriangularInserter((self._vector, self._vector))
        factor = inserter.ducktape("cov")
        product = (factor * self._latent.broadcast(0, self._vector)).sum(1)
        start = Field(inserter.domain, sigma * np.equal(*np.tril_indices(n)))
        sampling = n_samples, mirror_samples, comm, nanisinf
        self._set_up({"cov": start}, product, DiagonalSelector(factor.target) @ factor, *sampling)
