"""The files that are derived from a checkpoint: exports, tables and plots.

Writing them again for the same iteration changes nothing, so a resumed run can make up for them.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...algebra.operator import is_operator
from ...base.checks import check_type, describe
from ...domains.multi_domain import MultiDomain
from ..diagnostics import formatted
from ..samples import SampleListBase
from ..storage import write_atomically
from . import plots
from .history import Record
from .layout import check_export_key

_ENTRY_START = re.compile(rb"^Finished index: (\d+)", re.MULTILINE)


def check_exports(exports: Any) -> dict[str, Any]:
    """Return `export_operator_outputs` as a dict."""
    exports = check_type("export_operator_outputs", {} if exports is None else exports, Mapping)
    for key, op in exports.items():
        if not is_operator(op) or not isinstance(op.domain, MultiDomain):
            raise TypeError(
                f"export_operator_outputs[{key!r}] must be an operator on some of the"
                f" likelihood's keys, got {describe(op)}"
            )
    return {check_export_key(key): op for key, op in exports.items()}


def is_exportable(op: Any, domain: MultiDomain) -> bool:
    """Whether samples on `domain` hold the input of `op`. A growing model may not have it yet."""
    return all(key in domain and domain[key] is part for key, part in op.domain.items())


def write_exports(root: Path, tag: str, exports: dict[str, Any], samples: SampleListBase) -> None:
    """Write each operator's output. All ranks of the samples must call it."""
    several = samples.n_samples > 1
    for key, op in exports.items():
        if is_exportable(op, samples.domain):
            samples.save_to_hdf5(root / key / f"{tag}.hdf5", op, True, several, several, True)


def _put_entry(path: Path, record: Record, body: str) -> None:
    """Append an entry, in place of any for this iteration or a later one."""
    earlier = path.read_bytes() if path.exists() else b""
    outdated = (m.start() for m in _ENTRY_START.finditer(earlier) if int(m[1]) >= record.index)
    entry = f"Finished index: {record.index}\nCurrent datetime: {record.finished_at}\n{body}\n\n"
    write_atomically(path, earlier[: next(outdated, None)] + entry.encode())


def write_tables(root: Path, record: Record, fit: dict[str, Any] | None) -> None:
    """Add an iteration to minisanity.txt and counting_report.txt."""
    if fit is not None:
        _put_entry(root / "minisanity.txt", record, formatted(fit, False))
    lines = []
    for rank, counts in enumerate(record.evaluations):
        lines.append(f"Task {rank}")
        lines += [f"* {k}: {counts.get(k, 0)}" for k in ("linearisations", "metric products")]
    lines += [f"Solvers in {phase}, {kind}: {count}" for phase, kind, count in record.outcomes]
    _put_entry(root / "counting_report.txt", record, "\n".join(lines))


def write_plots(root: Path, tag: str, history: Sequence[Record], energy: bool, fit: bool) -> None:
    """Draw the histories of the energy and of the reduced χ²."""
    pictures = (
        (energy, "energy_history/energy_history", plots.energies),
        (energy, "energy_history/energy_change_history", plots.energy_changes),
        (fit, "minisanity_history/minisanity_history", plots.chi_squares),
    )
    for wanted, name, draw in pictures:
        if wanted:
            write_atomically(root / f"{name}_{tag}.png", draw(history))
