"""The pointwise methods as free functions: ``ift.exp(x)`` is ``x.exp()``."""

from collections.abc import Callable
from typing import Any

from .operand import Operand


def _free(name: str) -> Callable[..., Any]:
    def function(x: Any, *args: Any, **kwargs: Any) -> Any:
        return x.ptw(name, *args, **kwargs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = getattr(Operand, name).__doc__
    return function


abs = _free("abs")
absolute = _free("absolute")
arctan = _free("arctan")
clip = _free("clip")
cos = _free("cos")
cosh = _free("cosh")
exp = _free("exp")
expm1 = _free("expm1")
exponentiate = _free("exponentiate")
log = _free("log")
log10 = _free("log10")
log1p = _free("log1p")
power = _free("power")
reciprocal = _free("reciprocal")
sigmoid = _free("sigmoid")
sign = _free("sign")
sin = _free("sin")
sinc = _free("sinc")
sinh = _free("sinh")
softplus = _free("softplus")
sqrt = _free("sqrt")
tan = _free("tan")
tanh = _free("tanh")
unitstep = _free("unitstep")
