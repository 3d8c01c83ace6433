"""Samples as deviations from a common mean."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...backends.devices import DeviceId
from ...base.checks import check_type
from ...base.containers import Alias
from ...domains.multi_domain import check_same_domain
from ...fields.field import Field
from ...fields.multi_field import MultiField
from .. import ranks
from ..storage import results
from ..storage.contents import Contents
from .sample_list import SampleList, SampleListBase, checked_fields, load_on


def _check_residuals(residuals: Iterable[Any], mean: Any) -> None:
    for i, residual in enumerate(residuals):
        wanted = mean.domain
        if isinstance(residual, MultiField) and isinstance(mean, MultiField):
            wanted = wanted.subset(key for key in residual if key in wanted)
        check_same_domain(f"residuals[{i}]", residual.domain, wanted)


class ResidualSampleList(SampleListBase):
    """Samples that are stored as one mean, and the offset ("residual") of each sample from it.

    Sample ``i`` is ``mean + residuals[i]``, or ``mean − residuals[i]`` if ``neg[i]`` is true. A
    residual may lack keys of the mean, and then leaves those unchanged. With the MPI communicator
    `comm`, each rank passes the same mean and its own residuals.
    """

    # The names by which existing code reads these.
    _m, _r, _n = Alias("_mean"), Alias("_residuals"), Alias("_neg")

    def __init__(
        self, mean: Any, residuals: Iterable[Any], neg: Iterable[bool], comm: Any = None
    ) -> None:
        with ranks.ensure_all_tasks_succeed(comm):
            self._mean = check_type("mean", mean, (Field, MultiField))
            self._residuals = tuple(checked_fields("residuals", residuals))
            self._neg = tuple(map(bool, check_type("neg", neg, Iterable)))
            if len(self._neg) != len(self._residuals):
                raise ValueError(
                    f"neg must have one entry for each of {len(self._residuals)} residuals,"
                    f" got {len(self._neg)}"
                )
            _check_residuals(self._residuals, mean)
        super().__init__(comm, mean.domain, len(self._residuals))

    @property
    def mean(self) -> Any:
        """The latent mean. For a non-linear `op`, ``op(mean)`` differs from ``average(op)``."""
        return self._mean

    @property
    def residuals(self) -> tuple[Any, ...]:
        """The residuals of this rank."""
        return self._residuals

    @property
    def neg(self) -> tuple[bool, ...]:
        """For each residual of this rank, whether it is subtracted."""
        return self._neg

    def local_item(self, i: int) -> Any:
        return self._mean.flexible_addsub(self._residuals[i], self._neg[i])

    def _field_on_device(self) -> Any:
        return self._mean

    def at(self, mean: Any) -> "ResidualSampleList":
        """Return samples with the same residuals around another `mean`.

        If `mean` is a MultiField, it replaces only the keys that it has. MPI ranks do not
        communicate for this.
        """
        check_type("mean", mean, type(self._mean))
        if isinstance(mean, MultiField) and mean.domain is not self._domain:
            mean = MultiField.union([self._mean, mean])
        if mean.domain is not self._domain:
            _check_residuals(self._residuals, mean)
        moved = copy.copy(self)
        moved._mean, moved._domain = mean, mean.domain
        return moved

    def _contents(self) -> Contents:
        return Contents(self._domain, self._mean, self.n_samples, zip(self._residuals, self._neg))

    @classmethod
    def _from_contents(cls, contents: Contents, comm: Any, name: Any, device: DeviceId) -> Any:
        fields, neg = [item[0] for item in contents.items], [item[1] for item in contents.items]
        if contents.mean is not None:
            return cls(contents.mean, fields, neg, comm)
        _require_one_sample(contents, name)
        mean = ranks.broadcast(fields[0] if fields else None, comm).at(device)
        return cls(mean, [field._each_array(np.zeros_like) for field in fields], neg, comm)

    @classmethod
    def load_mean(cls, file_name_base: Any) -> Any:
        """Read only the mean of saved samples, onto the host.

        If there is just a single sample, as from a MAP run, that sample is returned.
        """
        with results.opened(file_name_base) as contents:
            if contents.mean is not None:
                return contents.mean
            _require_one_sample(contents, file_name_base)
            return next(iter(contents.items))[0]


def _require_one_sample(contents: Contents, name: Any) -> None:
    if contents.n_samples != 1:
        raise ValueError(
            f"{name} holds {contents.n_samples} samples without a mean; use SampleList.load"
        )


def load_with_state(
    file_name_base: Any, comm: Any = None, device_id: DeviceId = -1
) -> tuple[SampleListBase, Any]:
    """Return saved samples, as the kind of list that they were, and the state saved with them."""
    contents = load_on(file_name_base, comm, device_id)
    kind = SampleList if contents.mean is None else ResidualSampleList
    return kind._from_contents(contents, comm, file_name_base, device_id), contents.state
