"""Lists of samples that may be spread over MPI ranks."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np

from ...backends.devices import DeviceId, backend_for
from ...base import mpi, random
from ...base.checks import check_integer, check_type, describe
from ...base.containers import Alias
from ...domains.multi_domain import MultiDomain, check_same_domain, makeDomain
from ...fields.field import Field
from ...fields.multi_field import MultiField
from .. import ranks
from ..storage import results
from ..storage.contents import Contents
from . import arviz_export, fits_export, hdf5_export, labelled, moments, quantiles, summary
from .fits_image import FitsImage
from .outputs import Transform, as_function


def checked_fields(name: str, fields: Iterable[Any]) -> list[Any]:
    """Return `fields` as a list, which may only hold Fields and MultiFields."""
    if isinstance(fields, Field | MultiField) or not isinstance(fields, Iterable):
        raise TypeError(f"{name} must be a list of fields, got {describe(fields)}")
    return [check_type(f"{name}[{i}]", f, (Field, MultiField)) for i, f in enumerate(fields)]


def load_on(file_name_base: Any, comm: Any, device_id: DeviceId) -> Contents:
    """Return this rank's part of saved samples on a device; shared residuals stay shared."""
    with ranks.ensure_all_tasks_succeed(comm):
        backend = backend_for(device_id)
    contents = results.load(file_name_base, comm)
    distinct = {id(field): field for field, _ in contents.items}
    moved = {key: field.at(backend) for key, field in distinct.items()}
    return contents._replace(
        mean=None if contents.mean is None else contents.mean.at(backend),
        items=[(moved[id(field)], negative) for field, negative in contents.items],
    )


def _spaces_text(domain: Any) -> str:
    return " × ".join(f"{type(space).__name__}{list(space.shape)}" for space in domain) or "scalar"


class SampleListBase:
    """Samples on one domain, and their statistics.

    A method that takes `op` works on ``op(sample)`` for each sample. `op` can be any function of a
    sample, or an operator. An operator may use only some of the samples' keys.

    With an MPI communicator `comm`, each rank holds `n_local_samples` of the samples, and rank 0
    holds the first ones. All ranks must then call the constructor, and every method that does not
    have "local" in its name. They all get the same result, bit for bit that of a serial run.

    A subclass defines `local_item`.
    """

    #: The `Verdict` of the run, if `optimize_kl` returned this list.
    verdict: Any = None
    #: The number of Markov chains. They are equally long, and the samples come chain by chain.
    n_chains: int = 1

    def __init__(self, comm: Any, domain: Any, n_local_samples: int) -> None:
        self._comm, self._domain = comm, makeDomain(domain)
        self._n_local_samples = check_integer("n_local_samples", n_local_samples, 0)
        self._owners = tuple(mpi.gather_integers(self._n_local_samples, comm))

    @property
    def comm(self) -> Any:
        """The MPI communicator, or None."""
        return self._comm

    @property
    def MPI_master(self) -> bool:
        """Whether this is rank 0, or a serial run."""
        return ranks.is_master(self._comm)

    @property
    def domain(self) -> Any:
        """The domain of the samples."""
        return self._domain

    @property
    def n_local_samples(self) -> int:
        """The number of samples on this rank."""
        return self._n_local_samples

    @property
    def n_samples(self) -> int:
        """The number of samples on all ranks together."""
        return sum(self._owners)

    @property
    def owners(self) -> tuple[int, ...]:
        """The number of samples on each rank."""
        return self._owners

    @property
    def local_indices(self) -> range:
        """The positions of this rank's samples among those of all ranks."""
        first = 0 if self._comm is None else sum(self._owners[: self._comm.Get_rank()])
        return range(first, first + self._n_local_samples)

    def local_item(self, i: int) -> Any:
        """Return sample `i` of this rank."""
        raise NotImplementedError(f"{type(self).__name__} must define local_item")

    def local_iterator(self) -> Iterator[Any]:
        """Yield the samples of this rank."""
        return map(self.local_item, range(self.n_local_samples))

    def _field_on_device(self) -> Any:
        """A field on the device to which other ranks' data should come."""
        return self.local_item(0) if self.n_local_samples else None

    def iterator(self, op: Transform = None) -> Iterator[Any]:
        """Yield ``op(sample)`` for the samples of all ranks, on every rank."""
        like = self._field_on_device() if len(self._owners) > 1 else None
        samples = ranks.in_order(self.local_iterator(), self._owners, self._comm, like)
        return map(as_function(op), samples)

    def _require_samples(self) -> None:
        if not self.n_samples:
            raise ValueError("this needs at least one sample, but the list is empty")

    def _reduce(self, combine: Callable[[Any, Any], Any], function: Callable[[Any], Any]) -> Any:
        self._require_samples()
        like = None if self.n_local_samples else self._field_on_device()
        with ranks.ensure_all_tasks_succeed(self._comm):
            items = map(function, self.local_iterator())
            return ranks.ordered_reduce(combine, items, self._owners, self._comm, like)

    def average(self, op: Transform = None) -> Any:
        """Return the mean of ``op(sample)``."""
        function = as_function(op)
        share = 0.5 ** self.n_samples.bit_length()  # It changes no digit, and the sum then fits.
        total = self._reduce(operator.add, lambda x: moments.as_inexact(function(x)) * share)
        return total / (self.n_samples * share)

    def sample_stat(self, op: Transform = None) -> tuple[Any, Any]:
        """Return the mean and the variance of ``op(sample)`` in each pixel.

        For the n values x with the mean m, the variance is ``Σ |x − m|² / (n − 1)``. The variance
        of a single sample is zero.

        Parameters
        ----------
        op : Operator or function, optional
            What to compute from each sample. By default, the samples themselves are used.

        Returns
        -------
        tuple
            The mean and the variance, as fields, arrays or numbers, whichever `op` returns.

        Examples
        --------
        >>> samples = ift.SampleList([ift.full(ift.RGSpace(2), x) for x in (1.0, 2.0, 3.0)])
        >>> mean, variance = samples.sample_stat(lambda x: 3 * x)
        >>> mean.asnumpy(), variance.sqrt().asnumpy()
        (array([6., 6.]), array([3., 3.]))
        """
        function = as_function(op)
        total = self._reduce(moments.merged, lambda sample: moments.moments_of(function(sample)))
        return moments.mean_and_variance(total)

    def _mean_and_std(self, op: Transform) -> tuple[Any, Any]:
        """`sample_stat` with the root of the variance, which fits where the variance may not."""
        function = as_function(op)
        total = self._reduce(moments.merged_roots, lambda x: moments.moments_of(function(x)))
        return moments.mean_and_std(total)

    def quantile(self, q: Any, op: Transform = None) -> Any:
        """Return the quantile `q` of ``op(sample)`` in each pixel, or a tuple for several `q`.

        The sorted values ``x[0] … x[n−1]`` are interpolated linearly at the index ``q·(n − 1)``, as
        by `numpy.quantile`. An infinite value affects the result only if the interpolation gives it
        weight. During the call, rank 0 holds the values of all samples in host memory.
        """
        return quantiles.quantile(self, q, op)

    def credible_interval(self, op: Transform = None, level: float = 0.68) -> tuple[Any, Any]:
        """Return the central interval that holds ``op(sample)`` with a given probability.

        Its ends are the quantiles ``(1 − level)/2`` and ``(1 + level)/2`` in each pixel. They never
        lie beyond the smallest and the largest sample, so few samples give too narrow an interval.

        Parameters
        ----------
        op : Operator or function, optional
            What to compute from each sample. By default, the samples themselves are used.
        level : float
            The probability inside the interval, between 0 and 1.

        Returns
        -------
        tuple
            The lower and the upper end, as fields, arrays or numbers, whichever `op` returns.

        Examples
        --------
        >>> samples = ift.SampleList([ift.full(ift.RGSpace(2), float(x)) for x in range(101)])
        >>> lower, upper = samples.credible_interval(level=0.9)
        >>> lower.asnumpy(), upper.asnumpy()
        (array([5., 5.]), array([95., 95.]))
        """
        return self.quantile(quantiles.central(level), op)

    def summary(self, model: Any = None, level: float = 0.68) -> summary.Summary:
        """Return the mean, standard deviation, median and credible interval of the hyperparameters.

        Parameters
        ----------
        model : Operator or dict, optional
            A model or a likelihood. The table lists each of its priors that has at most 16 values,
            in the units of that parameter. To choose the rows yourself, pass a dict of names and
            operators. By default, the table lists the latent keys that have at most 16 values.
        level : float
            The probability inside the credible interval.

        Returns
        -------
        Summary
            It prints as a table. ``table[name]`` is one row, with the attributes ``mean``, ``std``,
            ``median``, ``lower`` and ``upper``.

        Examples
        --------
        >>> slope = ift.NormalTransform(10.0, 2.0, "slope")
        >>> samples = ift.SampleList([ift.full(slope.domain, x) for x in (-1.0, 0.0, 1.0)])
        >>> row = samples.summary(slope)["slope"]
        >>> print(row.mean, row.std)
        10.0 2.0
        """
        return summary.summarise(self, model, level)

    def posterior_predictive(self, likelihood: Any, n_draws: int = 1) -> "SampleList":
        """Simulate data sets from the samples, with noise, to compare them with the real data.

        Each sample has its own random stream, so the draws do not depend on the number of ranks.

        Parameters
        ----------
        likelihood : LikelihoodEnergyOperator
            The likelihood, applied to the model. Its ``draw_data`` simulates the data.
        n_draws : int
            The number of data sets for each sample.

        Returns
        -------
        SampleList
            The simulated data sets, with those of the first sample first.

        Examples
        --------
        >>> grid = ift.RGSpace(4)
        >>> likelihood = ift.GaussianEnergy(ift.full(grid, 0.0))
        >>> samples = ift.SampleList([ift.from_random(grid) for _ in range(3)])
        >>> samples.posterior_predictive(likelihood, n_draws=10).n_samples
        30
        """
        if not hasattr(likelihood, "draw_data"):
            raise TypeError(f"likelihood must be a likelihood energy, got {describe(likelihood)}")
        n_draws, draws = check_integer("n_draws", n_draws, 1), []
        self._require_samples()
        first = sum(self._owners[: mpi.get_MPI_params_from_comm(self._comm)[1]])
        seeds = random.spawn_sseq(self.n_samples)[first:]
        with ranks.ensure_all_tasks_succeed(self._comm):
            for sample, seed in zip(self.local_iterator(), seeds):
                with random.PrivateContext(seed):
                    position = sample.extract(likelihood.domain)
                    draws += [likelihood.draw_data(position) for _ in range(n_draws)]
        return SampleList(draws, self._comm)

    # Files and other libraries

    def _contents(self) -> Contents:
        items = ((sample, False) for sample in self.local_iterator())
        return Contents(self._domain, None, self.n_samples, items, n_chains=self.n_chains)

    @classmethod
    def _from_contents(cls, contents: Contents, comm: Any, name: Any, device: DeviceId) -> Any:
        raise NotImplementedError(f"{cls.__name__} must define load; SampleList.load reads it too")

    def save(self, file_name_base: Any, overwrite: bool = False, *, state: Any = None) -> None:
        """Write all samples to the one file ``file_name_base + ".samples.h5"``.

        The file appears complete or not at all. It can be loaded on any device, and by any number
        of ranks. `state` is stored with the samples, and can be anything that JSON can hold.
        """
        contents = self._contents()._replace(state=state)
        results.save(file_name_base, contents, self._owners, self._comm, overwrite)

    @classmethod
    def load(cls, file_name_base: Any, comm: Any = None, *, device_id: DeviceId = -1) -> Self:
        """Read what `save` wrote, or the pickles of nifty.cl 9 or NIFTy 8, onto a device."""
        contents = load_on(file_name_base, comm, device_id)
        return cls._from_contents(contents, comm, file_name_base, device_id)

    def save_to_hdf5(
        self,
        file_name: Any,
        op: Transform = None,
        samples: bool = False,
        mean: bool = False,
        std: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Write ``op(sample)`` to a plain HDF5 file for other programs.

        With `samples`, the file has the entries ``samples/0``, ``samples/1`` and so on. With `mean`
        it has ``stats/mean``, and with `std` it has ``stats/standard deviation``. Each entry is a
        dataset, or for a MultiField a group with one dataset per key. The file appears complete or
        not at all.
        """
        hdf5_export.write(self, file_name, op, samples, mean, std, overwrite)

    def save_to_fits(
        self,
        file_name: Any,
        op: Transform = None,
        samples: bool = False,
        wcs: Any = None,
        unit: object = None,
        overwrite: bool = False,
        *,
        like: FitsImage | None = None,
        axis_order: Literal["astropy", "fits"] | None = None,
    ) -> None:
        """Write the mean and the standard deviation of ``op(sample)`` to a FITS file.

        The images are named "MEAN" and "STD". A field on an `HPSpace` gets a standard HEALPix
        table with columns of those names. `read_fits` reads both. This method needs astropy.

        Parameters
        ----------
        file_name : str or path
            The file to write. It appears complete or not at all.
        op : Operator or function, optional
            What to compute from each sample. By default, the samples themselves are used.
        samples : bool
            Whether to write each sample too, as "SAMPLE0", "SAMPLE1" and so on.
        wcs : astropy.wcs.WCS or header, optional
            The coordinates, if there is no `like`. State `axis_order` with it. Without either,
            the axes start at 0 and have the distances of the field's grid.
        unit : str or astropy unit, optional
            The unit of the values. It replaces the unit of `like`.
        overwrite : bool
            Whether an existing file may be replaced.
        like : FitsImage, optional
            A result of `read_fits`. The new file gets its coordinates, its unit and its axis
            order, or for a HEALPix map its frame and its pixel order. The output of `op` must have
            the shape of ``like.field``, or lie on ``like.finer_domain(factor)``.
        axis_order : "astropy" or "fits", optional
            With "astropy", the field is indexed ``[y, x]``, like the arrays that astropy reads.
            With "fits", it is indexed ``[x, y]``, so that astropy and `read_fits` return it
            transposed. Without `like`, the default is "fits". If you give a `wcs` and leave the
            order open, there is a warning unless the shape of the `wcs` confirms the default.

        Examples
        --------
        >>> ift.write_fits("data.fits", np.ones((2, 3)), unit="Jy")
        >>> image = ift.read_fits("data.fits")
        >>> samples = ift.SampleList([k * image.field for k in (1, 2, 3)])
        >>> samples.save_to_fits("result.fits", like=image)
        >>> ift.read_fits("result.fits", "STD").field.asnumpy()
        array([[1., 1., 1.],
               [1., 1., 1.]])
        """
        layout = fits_export.checked_layout(wcs, like, unit, axis_order)
        fits_export.write(self, file_name, op, samples, layout, overwrite)

    def to_xarray(
        self,
        op: Transform | Mapping[str, Transform] = None,
        dims: Any = None,
        coords: Mapping[str, Any] | None = None,
    ) -> Any:
        """Return ``op(sample)`` as an xarray Dataset, whose first dimension is "sample".

        Each key of a MultiField, or of a dict of operators, becomes a variable. A single Field
        becomes the variable "value". Grids, power spectra and spheres get their own coordinates.
        `dims` names the axes; it is a list of names for a single variable, or a dict of such lists
        for several. `coords` is a dict that gives the coordinates along named axes.
        """
        return labelled.to_xarray(self, op, dims, coords)

    def to_arviz(
        self,
        op: Transform | Mapping[str, Transform] = None,
        likelihood: Any = None,
        dims: Any = None,
        coords: Mapping[str, Any] | None = None,
    ) -> Any:
        """Return the variables of `to_xarray` as a posterior for ArviZ, with `n_chains` chains.

        A `likelihood` adds the groups ``posterior_predictive``, ``observed_data`` and the pointwise
        ``log_likelihood``, which ``arviz.loo`` needs. If the likelihood cannot provide one of them,
        a warning says so.
        """
        return arviz_export.to_arviz(self, op, likelihood, dims, coords)

    def _sample_stats(self) -> dict[str, np.ndarray]:
        """ArviZ's group ``sample_stats``: arrays of shape (chains, draws), on every rank."""
        return {}

    def __repr__(self) -> str:
        text = f"{type(self).__name__} of {self.n_samples} sample{'s' * (self.n_samples != 1)}"
        if len(self._owners) > 1:
            text += f" ({self.n_local_samples} on this rank of {len(self._owners)})"
        if not isinstance(self._domain, MultiDomain):
            return f"{text} on {_spaces_text(self._domain)}"
        return text + "".join(f"\n  {k!r}: {_spaces_text(d)}" for k, d in self._domain.items())

    def deep_eq(self, other: Any) -> Any:
        """Whether another list has the same samples in the same order."""
        if not isinstance(other, SampleListBase):
            return NotImplemented
        if other.domain is not self._domain or other.n_samples != self.n_samples:
            return False
        return all((a == b).s_all() for a, b in zip(self.iterator(), other.iterator()))


class SampleList(SampleListBase):
    """A list of samples, each of which is stored as it is.

    `samples` are the fields on this rank, and `comm` is an MPI communicator or None. `domain` is
    needed only if no rank has a sample.
    """

    # The names by which existing code reads these.
    _s = Alias("_samples")

    def __init__(self, samples: Iterable[Any], comm: Any = None, domain: Any = None) -> None:
        with ranks.ensure_all_tasks_succeed(comm):
            self._samples = checked_fields("samples", samples)
        if domain is None and self._samples:
            domain = self._samples[0].domain
        knows = mpi.gather_integers(domain is not None, comm)
        if not any(knows):
            raise ValueError("domain must be given for a list without samples, got None")
        with ranks.ensure_all_tasks_succeed(comm):
            shared = domain if all(knows) else mpi.broadcast(domain, comm, knows.index(1))
            domain = makeDomain(shared if domain is None else domain)
            for i, sample in enumerate(self._samples):
                check_same_domain(f"samples[{i}]", sample.domain, domain)
        super().__init__(comm, domain, len(self._samples))

    def local_item(self, i: int) -> Any:
        return self._samples[i]

    @classmethod
    def _from_contents(cls, contents: Contents, comm: Any, name: Any, device: DeviceId) -> Any:
        mean = contents.mean
        samples = [f if mean is None else mean.flexible_addsub(f, neg) for f, neg in contents.items]
        loaded = cls(samples, comm, contents.domain)
        loaded.n_chains = contents.n_chains
        return loaded
