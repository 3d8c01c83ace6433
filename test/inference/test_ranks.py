import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nifty_cl.base import mpi

SCRIPT = Path(__file__).parents[1] / "mpi_sample_checks.py"


@pytest.mark.parametrize("size", [pytest.param(2, marks=pytest.mark.cuda), 3])
def test_ranks_agree_with_a_serial_run_and_end_together(tmp_path, size, mpiexec):
    command = [mpiexec, "-n", str(size), sys.executable, SCRIPT, tmp_path]
    run = subprocess.run(command, capture_output=True, text=True, timeout=240)
    expected = {
        line[4:-3] for line in SCRIPT.read_text().splitlines() if line.startswith("def check_")
    }
    assert run.returncode != 0 and "ValueError: the telescope is on fire" in run.stderr, run.stderr
    for rank in range(size):
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == dict.fromkeys(expected)


@given(st.integers(0, 50), st.integers(1, 9))
def test_shares_cover_the_work_evenly(work, count):
    shares = [range(*mpi.shareRange(work, count, share)) for share in range(count)]
    sizes = [len(share) for share in shares]
    assert [item for share in shares for item in share] == list(range(work))
    assert sizes == sorted(sizes, reverse=True) and sizes[0] - sizes[-1] <= 1


def test_ranks_without_mpi4py_do_not_each_run_alone(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert mpi.get_MPI_params() == (None, 1, 0, True)
    monkeypatch.setenv("PMI_SIZE", "4")
    with pytest.raises(RuntimeError, match=r"nifty_cl\[mpi\]"):
        mpi.get_MPI_params()
