"""Samples as labelled arrays, for xarray."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ... import spaces
from ...base.checks import describe
from ...base.text import claim
from .. import ranks
from .outputs import Part, as_named_function, extra, stacked


class _Axis(NamedTuple):
    """An axis with its usual name. Its coordinate under the name "" is the axis's own."""

    name: str
    coordinates: dict[str, np.ndarray]


def _sphere_axis(space: Any) -> _Axis:
    if isinstance(space, spaces.GLSpace):
        rings = np.arccos(-np.polynomial.legendre.leggauss(space.nlat)[0])
        theta = np.repeat(rings, space.nlon)
        phi = np.tile(np.arange(space.nlon) * (2 * np.pi / space.nlon), space.nlat)
    else:
        theta, phi = _healpix_angles(space.nside)
    return _Axis("pixel", {"": np.arange(space.size), "colatitude": theta, "longitude": phi})


def _healpix_angles(nside: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixel centres in ring order (Górski et al. 2005)."""
    ring = np.arange(1, 4 * nside)
    from_pole = np.minimum(ring, 4 * nside - ring)
    polar, counts = from_pole < nside, 4 * np.minimum(from_pole, nside)
    height = np.where(polar, 1 - from_pole**2 / (3 * nside**2), 4 / 3 - 2 * from_pole / (3 * nside))
    shift = np.where(polar | ((ring - nside) % 2 == 0), 0.5, 0.0)
    place = np.arange(12 * nside**2) - np.repeat(np.cumsum(counts) - counts - shift, counts)
    theta = np.arccos(np.where(ring > 2 * nside, -height, height))
    return np.repeat(theta, counts), place * np.repeat(2 * np.pi / counts, counts)


def _axes_of(space: Any) -> list[_Axis]:
    if isinstance(space, spaces.RGSpace):
        count = len(space.shape)
        names = "xyz"[:count] if count <= 3 else [f"x{axis}" for axis in range(count)]
        return [
            _Axis(f"k{name}", {"": np.fft.fftfreq(n, 1 / (n * d))})
            if space.harmonic
            else _Axis(name, {"": np.arange(n) * d})
            for name, n, d in zip(names, space.shape, space.distances)
        ]
    if isinstance(space, spaces.PowerSpace):
        return [_Axis("k", {"": space.k_lengths})]
    if isinstance(space, spaces.GLSpace | spaces.HPSpace):
        return [_sphere_axis(space)]
    return [_Axis("", {}) for _ in space.shape]


class _Labels:
    """Names axes so that variables share one exactly where they lie on the same space."""

    def __init__(self, taken: set[str]) -> None:
        self.coordinates: dict[str, Any] = {}
        self._taken = taken
        self._names: dict[tuple[Any, int, int], str] = {}

    def _unused(self, wish: str) -> str:
        return claim(wish, self._taken)

    def dimensions(self, variable: str, part: Part, given: Any) -> list[str]:
        count = part.values.ndim - 1
        if given is not None:
            given = [given] if isinstance(given, str) else list(given)
            if len(given) != count:
                raise ValueError(f"dims must name {count} axes of {variable!r}, got {given}")
        if part.domain is None:
            return given or [self._unused(f"{variable}_dim_{i}") for i in range(count)]
        names: list[str] = []
        for position, space in enumerate(part.domain):
            repeat = part.domain[:position].count(space)
            for index, axis in enumerate(_axes_of(space)):
                if given:
                    name = given[len(names)]
                elif not axis.name:
                    name = self._unused(f"{variable}_dim_{len(names)}")
                elif not (name := self._names.get((space, repeat, index), "")):
                    name = self._names[space, repeat, index] = self._unused(axis.name)
                names.append(name)
                if name not in self.coordinates:
                    for label, values in axis.coordinates.items():
                        self.coordinates[self._unused(label) if label else name] = name, values
        return names


def to_xarray(samples: Any, op: Any, dims: Any, coords: Any, lone_name: str = "value") -> Any:
    """See `SampleListBase.to_xarray`."""
    extra("xarray", "xarray")
    stacks = ranks.broadcast(stacked(samples, as_named_function(op)), samples.comm)
    stacks = {lone_name if name is None else name: part for name, part in stacks.items()}
    return dataset_of(stacks, samples.n_samples, dims, coords)


def dataset_of(stacks: dict[str, Part], count: int, dims: Any = None, coords: Any = None) -> Any:
    """Label arrays that have `count` samples along their first axis."""
    if dims is not None and not isinstance(dims, Mapping):
        if len(stacks) != 1:
            raise TypeError(f"dims must be a dict for {list(stacks)}, got {describe(dims)}")
        dims = dict.fromkeys(stacks, dims)
    dims = dims or {}
    if unknown := [name for name in dims if name not in stacks]:
        raise ValueError(f"dims may only name the variables {list(stacks)}, got {unknown}")
    chosen = {name for own in dims.values() for name in ([own] if isinstance(own, str) else own)}
    sample = claim("sample", {*stacks})
    labels = _Labels({sample, "chain", "draw", *stacks, *chosen})
    variables = {
        name: ([sample, *labels.dimensions(name, part, dims.get(name))], part.values)
        for name, part in stacks.items()
    }
    own = {sample: np.arange(count), **labels.coordinates}
    dataset = extra("xarray", "xarray").Dataset(variables, own)
    plain = [name for name, values in (coords or {}).items() if not isinstance(values, tuple)]
    if unknown := [name for name in plain if name not in dataset.dims and np.ndim(coords[name])]:
        raise ValueError(f"coords may only name the axes {list(dataset.dims)}, got {unknown}")
    return dataset.assign_coords(coords or {})
