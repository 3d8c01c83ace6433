"""The ufuncs of `scipy.special`, which is imported only when a function uses it."""

import importlib
import math
from collections.abc import Callable

import numpy as np

from .array import Traced, implements
from .basics import from_parts, library_function, parts, polynomial, sloped, varies
from .faddeeva import faddeeva, faddeeva_above
from .real_ufuncs import logistic, with_slope
from .ufuncs import for_both, for_complex, for_real

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)
_BERNOULLI = [7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6]
_TRIGAMMA_STEPS = 10


def special(name: str, *operands: Traced | float) -> Traced:
    """Apply the function `name` of `scipy.special`."""
    return getattr(importlib.import_module("scipy.special"), name)(*operands)


def _normal_density(x: Traced) -> Traced:
    return np.exp(-0.5 * x * x) / (_ROOT_TWO * _ROOT_PI)


def _trigamma(x: Traced) -> Traced:
    """The asymptotic series, after the reflection formula and ten steps of the recurrence."""
    y = np.where(x < 0, 1 - x, x)
    inverse = 1 / (y + _TRIGAMMA_STEPS)
    series = inverse * (1 + inverse * (0.5 + inverse * polynomial(_BERNOULLI, inverse**2)))
    total = series + sum((y + step) ** -2 for step in range(_TRIGAMMA_STEPS))
    return np.where(x < 0, (math.pi / np.sin(math.pi * (x - np.rint(x)))) ** 2 - total, total)


def _erfcx_slope(x: Traced, y: Traced) -> Traced:
    """The closed form cancels for large arguments."""
    terms = [(-1) ** n * math.prod(range(1, 2 * n, 2)) for n in range(16, 0, -1)]
    small = 0.5 / (x * x)
    series = small * polynomial(terms, small) * (2 / _ROOT_PI)
    return np.where(x > 8, series, 2 * x * y - 2 / _ROOT_PI)


def _rgamma_slope(x: Traced, y: Traced) -> Traced:
    at_poles = special("gamma", 1 - x) * np.cos(math.pi * x)
    return np.where((x <= 0) & (x == np.floor(x)), at_poles, -y * special("psi", x))


def _box_cox(logarithm: Traced, power: Traced) -> Traced:
    at_zero = np.where(power > 0, -1 / power, logarithm)
    usual = logarithm * special("exprel", power * logarithm)
    return np.where(logarithm == -math.inf, at_zero, usual)


def _over(y: Traced, x: Traced) -> Traced:
    """``y / x`` for a Bessel function of order one."""
    return np.where(x == 0, 0.5, y / x)


with_slope("erf", lambda x, y: np.exp(-x * x) * (2 / _ROOT_PI))
with_slope("erfc", lambda x, y: np.exp(-x * x) * (-2 / _ROOT_PI))
with_slope("erfcx", _erfcx_slope)
with_slope("erfinv", lambda x, y: np.exp(y * y) * (_ROOT_PI / 2))
with_slope("erfcinv", lambda x, y: np.exp(y * y) * (-_ROOT_PI / 2))
with_slope("ndtri", lambda x, y: 1 / _normal_density(y))
with_slope(
    "log_ndtr", lambda x, y: _ROOT_TWO / _ROOT_PI / library_function("erfcx", x / -_ROOT_TWO)
)
with_slope("gammaln", lambda x, y: library_function("psi", x))
with_slope("gamma", lambda x, y: y * library_function("psi", x))
with_slope("rgamma", _rgamma_slope)
with_slope("gammasgn", lambda x, y: 0.0)
with_slope("psi", lambda x, y: _trigamma(x))
with_slope("exp1", lambda x, y: -np.exp(-x) / x)
with_slope("expi", lambda x, y: np.exp(x) / x)
with_slope("j0", lambda x, y: -library_function("j1", x))
with_slope("j1", lambda x, y: library_function("j0", x) - _over(y, x))
with_slope("y0", lambda x, y: -library_function("y1", x))
with_slope("y1", lambda x, y: library_function("y0", x) - y / x)
with_slope("i0", lambda x, y: library_function("i1", x))
with_slope("i1", lambda x, y: library_function("i0", x) - _over(y, x))
with_slope("i0e", lambda x, y: library_function("i1e", x) - np.sign(x) * y)
with_slope("i1e", lambda x, y: library_function("i0e", x) - _over(y, x) - np.sign(x) * y)
with_slope("k0", lambda x, y: -library_function("k1", x))
with_slope("k1", lambda x, y: -library_function("k0", x) - y / x)
with_slope("k0e", lambda x, y: y - library_function("k1e", x))
with_slope("k1e", lambda x, y: y - library_function("k0e", x) - y / x)

implements(np.i0)(lambda x: special("i0", x))
for_real("ndtr")(lambda x: 0.5 * special("erfc", x / -_ROOT_TWO))
for_real("expit")(lambda x: sloped(logistic(x), (x, logistic(x) * logistic(-x))))
for_real("log_expit")(lambda x: -np.logaddexp(0.0, -x))
for_real("loggamma")(lambda x: np.where(x < 0, math.nan, special("gammaln", x)))
for_real("exp10")(lambda x: 10.0**x)
for_real("cosm1")(lambda x: -2 * np.sin(x / 2) ** 2)
for_real("sindg")(lambda x: np.sin(np.deg2rad(x)))
for_real("cosdg")(lambda x: np.cos(np.deg2rad(x)))
for_real("tandg")(lambda x: np.tan(np.deg2rad(x)))
for_real("entr")(lambda x: np.where(x < 0, -math.inf, -special("xlogy", x, x)))
for_real("kl_div")(lambda x, y: special("rel_entr", x, y) - x + y)
for_real("boxcox")(lambda x, power: _box_cox(np.log(x), power))
for_real("boxcox1p")(lambda x, power: _box_cox(np.log1p(x), power))
for_real("pseudo_huber")(lambda d, r: np.where(d < 0, math.inf, d * r * r / (np.hypot(d, r) + d)))
for_both("wofz")(lambda z: faddeeva(from_parts(*parts(z))))
for_real("dawsn")(lambda x: faddeeva_above(from_parts(x, 0.0)).imag * (_ROOT_PI / 2))
for_real("erfi")(lambda x: np.exp(x * x) * faddeeva_above(from_parts(x, 0.0)).imag)


for_complex("erfcx")(lambda z: faddeeva(1j * z))
for_complex("erfi")(lambda z: -1j * special("erf", 1j * z))


@for_complex("erfc")
def _complex_erfc(z: Traced) -> Traced:
    is_left, gaussian = z.real < 0, np.exp(-z * z)
    right = gaussian * faddeeva_above(1j * np.where(is_left, -z, z))
    return sloped(np.where(is_left, 2 - right, right), (z, gaussian * (-2 / _ROOT_PI)))


@for_complex("erf")
def _complex_erf(z: Traced) -> Traced:
    terms = [(-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(11, -1, -1)]
    series = z * polynomial(terms, z * z) * (2 / _ROOT_PI)
    value = np.where(abs(z) < 0.5, series, 1 - _complex_erfc(z))
    return sloped(value, (z, np.exp(-z * z) * (2 / _ROOT_PI)))


@for_real("logit")
def _logit(x: Traced) -> Traced:
    value = np.where(abs(x - 0.5) < 0.2, 2 * np.arctanh(2 * x - 1), np.log(x / (1 - x)))
    return sloped(value, (x, 1 / (x * (1 - x))))


@for_real("exprel")
def _exprel(x: Traced) -> Traced:
    value = np.where(x == 0, 1.0, np.expm1(x) / x)
    series = polynomial([n / math.factorial(n + 1) for n in range(14, 0, -1)], x)
    return sloped(value, (x, np.where(abs(x) < 0.5, series, (np.exp(x) - value) / x)))


def _times_log(x: Traced, y: Traced, logarithm: Traced, argument: Traced) -> Traced:
    value = np.where((x == 0) & ~np.isnan(y), 0.0, x * logarithm)
    return sloped(value, (x, logarithm), (y, np.where(x == 0, 0.0, x / argument)))


for_real("xlogy")(lambda x, y: _times_log(x, y, np.log(y), y))
for_real("xlog1py")(lambda x, y: _times_log(x, y, np.log1p(y), 1 + y))


@for_real("rel_entr")
def _rel_entr(x: Traced, y: Traced) -> Traced:
    return np.where((x < 0) | (y < 0), math.inf, np.where(x == 0, 0 * y, x * np.log(x / y)))


@for_real("huber")
def _huber(delta: Traced, r: Traced) -> Traced:
    loss = np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))
    return np.where(delta < 0, math.inf, loss)


@for_real("betaln")
def _betaln(a: Traced, b: Traced) -> Traced:
    slopes = ((own, special("psi", own) - special("psi", a + b)) for own in (a, b))
    return sloped(library_function("betaln", a, b), *slopes)


@for_real("beta")
def _beta(a: Traced, b: Traced) -> Traced:
    sign = special("gammasgn", a) * special("gammasgn", b) * special("gammasgn", a + b)
    return sign * np.exp(special("betaln", a, b))


@for_real("voigt_profile")
def _voigt_profile(x: Traced, sigma: Traced, gamma: Traced) -> Traced:
    width = sigma * _ROOT_TWO
    profile = faddeeva_above(from_parts(x / width, gamma / width)).real / (width * _ROOT_PI)
    # The approximation is accurate relative to the peak, and a Gaussian's wings are far below it.
    profile = sloped(
        np.where(gamma == 0, _normal_density(x / sigma) / sigma, profile), (profile, 1)
    )
    return np.where(sigma == 0, gamma / math.pi / (x * x + gamma * gamma), profile)


def _with_fixed_parameters(name: str, slope: Callable[..., Traced]) -> None:
    """Register a function that has a derivative only by its last argument."""

    @for_real(name)
    def rule(*operands: Traced) -> Traced:
        if any(map(varies, operands[:-1])):
            what = f"scipy.special.{name} with a parameter that depends on the input"
            raise operands[0].tracing.refusal(what, "Let only its last argument vary")
        value = library_function(name, *operands)
        return sloped(value, (operands[-1], slope(*operands, value)))


def _gamma_density(a: Traced, x: Traced) -> Traced:
    return np.exp(special("xlogy", a - 1, x) - x - special("gammaln", a))


def _beta_density(a: Traced, b: Traced, x: Traced, y: Traced) -> Traced:
    return np.exp(
        special("xlogy", a - 1, x) + special("xlog1py", b - 1, -x) - special("betaln", a, b)
    )


_with_fixed_parameters("gammainc", lambda a, x, y: _gamma_density(a, x))
_with_fixed_parameters("gammaincc", lambda a, x, y: -_gamma_density(a, x))
_with_fixed_parameters("gammaincinv", lambda a, x, y: 1 / _gamma_density(a, y))
_with_fixed_parameters("gammainccinv", lambda a, x, y: -1 / _gamma_density(a, y))
_with_fixed_parameters("betainc", _beta_density)
