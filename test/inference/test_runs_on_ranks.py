import subprocess
import sys
from pathlib import Path

import pytest
from run_problems import infer_compiled as infer
from run_problems import same_bits

SCRIPT = Path(__file__).parents[1] / "mpi_run_checks.py"


@pytest.mark.parametrize("size", [2, 3])
def test_ranks_repeat_a_serial_run(tmp_path, size, mpiexec):
    infer(iterations=1, output_directory=tmp_path / "serial")
    command = [mpiexec, "-n", str(size), sys.executable, "-m", "mpi4py", SCRIPT, tmp_path]
    run = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert run.returncode == 0 and run.stdout.count("is content") == size, run.stderr
    assert same_bits(infer(output_directory=tmp_path / "serial", resume=True), infer())
