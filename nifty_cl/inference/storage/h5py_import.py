"""Importing h5py so that it also works in an ``atexit`` function.

h5py drops its converters for text in an ``atexit`` function of its own. If that has run already,
writing text fails. If h5py is imported too late for it to run, HDF5 crashes when it shuts down.
"""

import atexit
import threading
from types import ModuleType


class _Converters:
    """Keeps them until Python has called all ``atexit`` functions, and so frees this one."""

    def __init__(self, h5py: ModuleType) -> None:
        self._drop = h5py._conv.unregister_converters
        self._drop()
        h5py._conv.register_converters()

    def __call__(self) -> None:
        """Python calls no function that is registered this late."""

    def __del__(self) -> None:
        self._drop()


def import_h5py() -> ModuleType:
    """The module h5py."""
    import h5py

    main = threading.main_thread()
    if threading.current_thread() is main and not main.is_alive():
        atexit.register(_Converters(h5py))
    return h5py
