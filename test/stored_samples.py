"""The samples in test/inference/stored/, for any library with the interface of nifty.cl.

    python test/stored_samples.py nifty_cl|nifty.cl|nifty8 DIRECTORY

The files stand for users' old results: add a directory for a new version, and keep the old ones.
"""

import importlib
import sys
from pathlib import Path

import numpy as np

STORED = Path(__file__).parent / "inference" / "stored"


def ramp(ift, domain, start, dtype=float):
    values = np.arange(domain.size).reshape(domain.shape) + start
    return ift.makeField(domain, np.asarray(values).astype(dtype))


def residual_list(ift):
    grid = ift.RGSpace((4, 3), (0.3, 0.7))
    harmonic = grid.get_default_codomain()
    domain = ift.makeDomain(
        {
            "grid": grid,
            "harmonic": harmonic,
            "power": ift.PowerSpace(harmonic),
            "binned": ift.PowerSpace(harmonic, (0.2, 1.0)),
            "scalar": (),
            "pair": (ift.UnstructuredDomain(2), ift.RGSpace(3)),
            "lm": ift.LMSpace(2, 1),
            "gl": ift.GLSpace(2, 3),
            "hp": ift.HPSpace(1),
            "dof": ift.DOFSpace([1.0, 2.0]),
        }
    )
    mean = ift.MultiField.from_dict({key: ramp(ift, part, 1) for key, part in domain.items()})
    by_columns = ift.makeField(grid, np.asfortranarray(np.arange(12.0).reshape(4, 3) / 4))
    residual = ift.MultiField.from_dict(
        {"grid": by_columns, "scalar": ramp(ift, domain["scalar"], 2)}
    )
    return ift.ResidualSampleList(mean, [residual, residual], [False, True])


def plain_list(ift):
    line = ift.makeDomain(ift.RGSpace(3))
    samples = [ramp(ift, line, 0, np.float32), ramp(ift, line, 1j, complex), ift.full(line, 2.0)]
    return ift.SampleList(samples)


if __name__ == "__main__":
    library, directory = importlib.import_module(sys.argv[1]), Path(sys.argv[2])
    directory.mkdir(exist_ok=True)
    residual_list(library).save(str(directory / "residual"))
    plain_list(library).save(str(directory / "plain"))
