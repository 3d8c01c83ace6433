"""Turning a user's plain NumPy function into a graph. Each file of rules registers them on import.

The function runs once, on arrays without values. NumPy hands each call on such an array to a rule,
which writes it in simpler NumPy calls or in primitives.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
