"""Load the emulator as Python starts, then run the sitecustomize that this file shadows."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location

here = os.path.dirname(os.path.realpath(__file__))
if "cuda_on_cpu" not in sys.modules:
    spec = spec_from_file_location(
        "cuda_on_cpu", os.path.join(os.path.dirname(here), "__init__.py")
    )
    emulator = sys.modules["cuda_on_cpu"] = module_from_spec(spec)
    spec.loader.exec_module(emulator)
    emulator.install()

    shadowed = PathFinder.find_spec(
        "sitecustomize", [p for p in sys.path if os.path.realpath(p) != here]
    )
    if shadowed:
        shadowed.loader.exec_module(module_from_spec(shadowed))
