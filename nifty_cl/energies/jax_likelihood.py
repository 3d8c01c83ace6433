"""A likelihood written in JAX."""

from collections.abc import Callable
from typing import Any

from ..algebra.operator import Operator
from ..base.checks import check_type
from ..domains.domain_tuple import SCALAR
from ..domains.multi_domain import check_same_domain
from ..operators.jax_wrappers import JaxOperator
from .likelihood import LikelihoodEnergyOperator


class JaxLikelihoodEnergyOperator(LikelihoodEnergyOperator):
    """A likelihood whose negative logarithm is the JAX function `func`.

    `func` returns one number, and is called as in `JaxOperator`. To have a metric, the likelihood
    needs the operator `transformation`; to draw samples from that metric, it also needs
    `sampling_dtype`. See `get_transformation`.
    """

    recordable = False

    def __init__(
        self,
        domain: Any,
        func: Callable[[Any], Any],
        transformation: Any = None,
        sampling_dtype: Any = None,
    ) -> None:
        self._energy = JaxOperator(domain, SCALAR, func)
        self._domain = self._energy.domain
        if transformation is not None:
            check_type("transformation", transformation, Operator)
            check_same_domain("the input of transformation", transformation.domain, self._domain)
        self._transformation, self._sampling_dtype = transformation, sampling_dtype

    def get_transformation(self) -> tuple[Any, Any]:
        if self._transformation is None:
            raise RuntimeError("transformation must be given for a metric or samples, got None")
        return self._sampling_dtype, self._transformation

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        energy = self._energy(x)
        return energy.add_metric(self.get_metric_at(x.val)) if x.want_metric else energy
