"""How fields reach JAX and come back: by DLPack on a GPU that both use, else through the host."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays.any_array import AnyArray
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import MultiField, arrays_of

if TYPE_CHECKING:
    from jax import Device

AnyField = Field | MultiField
Tree = Any  # An array, or a dict of them.


def import_jax() -> ModuleType:
    """JAX, or an error that says how to install it."""
    try:
        import jax
    except ImportError as error:
        raise ImportError("this operator needs JAX: pip install 'nifty_cl[jax]'") from error
    return jax


def jax_device(backend: Backend) -> "Device | None":
    """JAX's name for our GPU, unless JAX lacks it or has been told to work on the CPU."""
    jax = import_jax()
    default = jax.config.jax_default_device
    if not backend.capabilities.compiles_cuda or getattr(default, "platform", default) == "cpu":
        return None
    gpus = (own for own in jax.local_devices() if "cuda" in own.client.platform_version)
    return next((own for own in gpus if own.local_hardware_id == backend.device_id), None)


class Exchange(NamedTuple):
    """Where JAX takes over our arrays. Without a `device` it gets ndarrays."""

    backend: Backend = HOST
    device: "Device | None" = None

    @staticmethod
    def of(x: AnyField) -> "Exchange":
        """The way for a field. One that is spread over devices goes through the host."""
        backends = {array.backend for array in arrays_of(x)}
        if len(backends) == 1 and (device := jax_device(*backends)) is not None:
            return Exchange(backends.pop(), device)
        return Exchange()

    def staged(self, x: AnyField) -> AnyField:
        """The field in floats, where JAX will take it over."""
        return floating(x.at(self.backend))

    def call(
        self,
        function: Callable[..., Tree],
        fields: Sequence[AnyField],
        copied: Callable[[Tree], AnyField],
    ) -> AnyField:
        """Apply a JAX function to fields. `copied` turns its result into a field of our own."""
        jax = import_jax()
        ours = [self.staged(field).val for field in fields]
        if self.device is None:
            return copied(jax.tree.map(np.asarray, function(*jax.tree.map(AnyArray.asnumpy, ours))))
        with self.backend.entered(), jax.default_device(self.device):
            # XLA needs dense, aligned memory that never changes. A field may be a view of ours.
            lent = jax.tree.map(AnyArray.copy, ours)
            # DLPack makes JAX's stream wait for ours. But each side reuses freed memory without
            # regard to the other's stream, so an array must live until its reader has finished.
            result = jax.block_until_ready(function(*jax.tree.map(jax.dlpack.from_dlpack, lent)))
            try:
                return copied(result)
            finally:
                self.backend.synchronize()
