"""Functions that make a Field or a MultiField, whichever the domain calls for."""

from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..base.random import Random
from ..domains.multi_domain import MultiDomain, makeDomain
from .field import Field
from .multi_field import AnyField, MultiField, arrays_of, from_arrays


def _class_for(domain: Any) -> Any:
    return MultiField if isinstance(makeDomain(domain), MultiDomain) else Field


def makeField(domain: Any, arr: Any) -> Any:
    """Make a field from an array and the domain on which it lives.

    Parameters
    ----------
    domain : domain or dict of domains
        Anything that `makeDomain` takes.
    arr : array or dict of arrays
        The values, in the shape of the domain; a single number fills all pixels. For a dict of
        domains, pass a dict with the same keys. A NumPy array is copied and keeps its dtype.

    Returns
    -------
    Field or MultiField
        A MultiField for a dict of domains, and otherwise a Field. Its values cannot be changed.

    Examples
    --------
    >>> field = ift.makeField(ift.RGSpace(3), np.array([1.0, 2.0, 3.0]))
    >>> print((2 * field + 1).asnumpy())
    [3. 5. 7.]
    """
    return _class_for(domain).from_raw(domain, arr)


def full(domain: Any, val: Any, device_id: Any = -1) -> Any:
    """Make a field that has the same value in every pixel.

    Parameters
    ----------
    domain : domain or dict of domains
        Anything that `makeDomain` takes. A dict of domains gives a MultiField.
    val : number
        The value. The field takes its dtype, so write ``1.0`` and not ``1`` for floats. For a
        MultiField it may be a dict with a number for each key.
    device_id : int or str, default -1
        Where the field is stored: -1 for the host (the CPU), or the index or name of a GPU.

    Examples
    --------
    >>> print(ift.full(ift.RGSpace(3), 1.5).asnumpy())
    [1.5 1.5 1.5]
    """
    return _class_for(domain).full(domain, val, device_id)


def from_random(
    domain: Any, random_type: str = "normal", dtype: Any = np.float64, **kwargs: Any
) -> Any:
    """Draw a field of independent random numbers.

    The numbers come from the library's own stream, which `nifty_cl.random.Context` seeds. A seed
    gives the same field on any device.

    Parameters
    ----------
    domain : domain or dict of domains
        Anything that `makeDomain` takes. A dict of domains gives a MultiField.
    random_type : {"normal", "uniform", "pm1"}, default "normal"
        The distribution: Gaussian, uniform, or +1 and −1 with equal chances (and ±i if complex).
    dtype : dtype, default float64
        The type of the values. For a MultiField it may be a dict by key.
    **kwargs
        "normal" takes ``mean`` (default 0) and ``std`` (default 1); the real and the imaginary part
        of a complex value each have that standard deviation. "uniform" takes ``low`` (default 0)
        and ``high`` (default 1). ``device_id`` says where the field is stored, by default on the
        host.

    Examples
    --------
    >>> with ift.random.Context(1):
    ...     noise = ift.from_random(ift.RGSpace(10_000), mean=5.0, std=2.0)
    >>> print(f"{noise.s_mean():.1f} ± {noise.s_std():.1f}")
    5.0 ± 2.0
    """
    return _class_for(domain).from_random(domain, random_type, dtype, **kwargs)


def random_like(field: AnyField) -> Any:
    """Standard normal numbers with the domain, the devices and the dtypes of `field`."""
    arrays = (
        AnyArray(Random.normal(np.result_type(a.dtype, np.float32), a.shape)).at(a.backend)
        for a in arrays_of(field)
    )
    return from_arrays(field.domain, arrays)
