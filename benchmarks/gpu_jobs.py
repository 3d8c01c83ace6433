"""Child processes of `gpu_check.py`, which may crash or hang without harm to the others."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
READY, FIGURES = "ready to be timed", "figures: "


def _environment() -> dict[str, str]:
    # The checkout need not be installed, and JAX must not take three quarters of the card.
    paths = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONUNBUFFERED": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


class Job:
    """A running command, whose output goes into the file `log`.

    At its deadline it is interrupted, and has `grace` seconds to say where it stood.
    """

    def __init__(self, command: list[str], log: Path, grace: float) -> None:
        self.command, self._log, self._grace = command, log, grace
        self.timed_out = self._killed = False
        with log.open("w") as stream:
            self._process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=_environment(),
                stdin=subprocess.PIPE,
                stdout=stream,
                stderr=subprocess.STDOUT,
                process_group=0,
            )

    @property
    def lines(self) -> list[str]:
        return [line for line in self._log.read_text(errors="replace").splitlines() if line.strip()]

    @property
    def figures(self) -> dict:
        """All that it has reported, also if it failed later."""
        own = (line.removeprefix(FIGURES) for line in self.lines if line.startswith(FIGURES))
        return {key: value for line in own for key, value in json.loads(line).items()}

    @property
    def fault(self) -> str | None:
        """What went wrong, once it has ended."""
        if self.timed_out:
            return "stopped at its time limit"
        if code := self._process.returncode:
            return f"exit status {code}: {''.join(self.lines[-1:])}"
        return None

    def wait(self, deadline: float, until_ready: bool = False) -> None:
        """Wait for its end, or until it asks for its turn. At the deadline, stop it."""
        while self._process.poll() is None:
            if until_ready and READY in self.lines:
                return
            if time.monotonic() > deadline:
                self.timed_out = True
                self._signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(self._grace)
                break
            time.sleep(0.05)
        self.kill()

    def give_turn(self) -> None:
        self._process.stdin.close()

    def kill(self) -> None:
        """End it and its children, once: later its number may be another process's."""
        if not self._killed:
            self._signal(signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck in the driver.
                self._process.wait(1)
            self._killed = True

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)
