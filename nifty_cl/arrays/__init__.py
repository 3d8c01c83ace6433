"""AnyArray, the transfer gate, per-device constants and array primitives."""

from .any_array import AnyArray
from .constant import DeviceConstant
from .tracking import track_transfers

AnyField = AnyArray

__all__ = ["AnyArray", "AnyField", "DeviceConstant", "track_transfers"]
