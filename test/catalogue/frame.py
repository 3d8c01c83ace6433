"""The catalogue of all operators and energies.

Each file ``entries_*.py`` beside this one registers builders. A builder takes a library, ours or
the incumbent, and a seeded generator, which is its only source of random numbers::

    from catalogue.frame import entry, random_field

    @entry("FieldZeroPadder", dtype=(float, complex), options={"central": [False, True]})
    def padder(ift, rng, central):
        return ift.FieldZeroPadder(ift.RGSpace((4, 3)), (7, 6), central=central)

It returns an operator, or an operator and the field at which to check it. Keep domains tiny. The
positional arguments of `entry` are the public names that it covers; `Entry` lists the settings.
`options` and a tuple of dtypes make one entry per combination.

Run a few with ``pytest test/catalogue -k padder``.
"""

import importlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import nifty_cl


@dataclass(frozen=True)
class Entry:
    name: str
    covers: tuple[str, ...]
    builder: Callable
    options: dict = field(default_factory=dict)
    # float, complex, or a dict of them by key: the input's kind.
    dtype: object = float
    # That of the adjoint's input, if it is not that of the output.
    target_dtype: object = None
    # Maps an array of normal draws to an admissible input, such as np.exp.
    position: Callable | None = None
    # A linear operator that is linear over the real numbers only.
    real_linear: bool = False
    # A non-linear operator whose Jacobian is linear over the complex numbers.
    holomorphic: bool = False
    metric_sampling: bool = True
    # It computes on the host, so it may copy. Its result must still return to the device.
    on_host: bool = False
    # False for what the incumbent lacks or gets wrong.
    incumbent: bool = True
    # Relative, against the incumbent. A comment beside a larger one says why.
    tolerance: float = 1e-10
    # For the checkers in double and in single precision, where their defaults are too strict.
    double_tolerance: float | None = None
    single_tolerance: float | None = None

    def build(self, ift=nifty_cl):
        """The operator, and a position in double precision on the host."""
        rng = np.random.default_rng(7)
        with ift.random.Context(7):
            built = self.builder(ift, rng, **self.options)
        if isinstance(built, tuple):
            return built
        return built, random_field(ift, built.domain, rng, self.dtype, self.position)


_entries: dict[str, Entry] = {}


def _label(value):
    text = getattr(value, "__name__", None) or str(value)
    return "".join(text.split())[:30]


def entry(*covers, options=None, dtype=float, **settings):
    def register(builder):
        dtypes = dtype if isinstance(dtype, tuple) else (dtype,)
        choices = options or {}
        owner = builder.__module__.rpartition("entries_")[2]
        for kind, *values in itertools.product(dtypes, *choices.values()):
            labels = [*map(_label, values), *[_label(kind)] * (len(dtypes) > 1)]
            name = "-".join([owner, builder.__name__, *labels])
            while name in _entries:
                name += "+"
            chosen = dict(zip(choices, values))
            _entries[name] = Entry(name, covers, builder, chosen, kind, **settings)
        return builder

    return register


def entries():
    """All entries, in a fixed order."""
    for path in sorted(Path(__file__).parent.glob("entries_*.py")):
        importlib.import_module(f"catalogue.{path.stem}")
    return [_entries[name] for name in sorted(_entries)]


def random_field(ift, domain, rng, dtype=float, transform=None):
    """A Field or a MultiField of normal draws, the same in either library."""
    domain = ift.makeDomain(domain)
    if isinstance(domain, ift.MultiDomain):
        kinds = dtype if isinstance(dtype, dict) else dict.fromkeys(domain.keys(), dtype)
        parts = {k: random_field(ift, d, rng, kinds[k], transform) for k, d in domain.items()}
        return ift.MultiField.from_dict(parts, domain)
    values = rng.normal(size=domain.shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.normal(size=domain.shape)
    return ift.makeField(domain, np.asarray(transform(values) if transform else values))


def member(ift, path):
    """A name that the incumbent has under a module path only: "operators.sum_operator.SumOperator".

    Ours comes from the top level.
    """
    module, _, name = path.rpartition(".")
    source = ift if ift is nifty_cl else importlib.import_module(f"{ift.__name__}.{module}")
    return getattr(source, name)


def in_precision(x, real_dtype):
    """Our field `x` in float32 or float64; complex parts stay complex."""
    if isinstance(x, nifty_cl.MultiField):
        parts = {key: in_precision(part, real_dtype) for key, part in x.items()}
        return nifty_cl.MultiField.from_dict(parts)
    return x.astype(nifty_cl.to_complex(real_dtype) if x.dtype.kind == "c" else real_dtype)
