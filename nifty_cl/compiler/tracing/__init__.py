"""Turning a user's plain NumPy function into a graph. Each file of rules registers them on import.

The function runs once, on arrays without values. NumPy hands each call on such an array to a rule,
which writes it in simpler NumPy calls or in primitives.
"""

import importlib

_RULES = """
    complex_ufuncs creation elementwise fourier indexing joining products real_ufuncs reductions
    shapes signals special ufuncs
"""
for _rules in _RULES.split():
    importlib.import_module(f"{__name__}.{_rules}")
