"""Answer what a first run on a GPU must answer, in one table. See docs/gpu_check.rst."""

import argparse
import functools
import importlib.util
import os
import re
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gpu_jobs import Job
from gpu_parts import MEMORY_ITERATIONS
from gpu_table import FAILED, GRIDS, NOT_RUN, OK, PRODUCTS, UNFINISHED, Row, goals, render

PARTS = "tests", "races", "inference", "memory", "transforms", "times"
#: The most that a process may take of the whole time. The timed runs get all that is left.
SHARES = {"card": 0.2, "together": 0.35, "memory": 0.1, "transform": 0.06}
TOLERANCES = {"inference": 1e-6, "radio": 2e-6, "sphere": 1e-10}  # The radio has eps = 1e-6, twice.
CORES = len(os.sched_getaffinity(0))


class Sizes(NamedTuple):
    seconds: int
    copy_megabytes: int
    short_side: int
    long_side: int
    sides: tuple[int, ...]
    timed_iterations: int
    tests: tuple[str, ...]


FULL = Sizes(450, 512, 64, 1024, (256, 512, 1024, 2048, 4096), 2, ())
# The time limits leave room for a slow machine on which the emulator has yet to compile.
SMALL = Sizes(1800, 8, 16, 16, (16,), 1, ("test/solvers/test_probing.py",))


class Case(NamedTuple):
    side: int
    dtype: str
    part: str

    @property
    def grid_bytes(self) -> int:
        return self.side**2 * np.dtype(self.dtype).itemsize


def failure(check: str, job: Job) -> Row:
    return Row(check, UNFINISHED if job.timed_out else FAILED, job.fault)


def agreement(check: str, job: Job, tolerance: float) -> Row:
    if job.fault:
        return failure(check, job)
    figures = job.figures
    note = f"relative error {figures['error']:.1e}, at most {tolerance:.0e}"
    if "threads" in figures:
        note += f"; ducc0 has {figures['threads']} threads"
    status = OK if figures["error"] <= tolerance else FAILED
    return Row(check, status, note, figures.get("seconds"), peer=figures.get("peer"))


def tests_row(check: str, job: Job) -> Row:
    counts = re.findall(r"^\d+ \w+.* in [\d.]+s.*", "\n".join(job.lines), re.MULTILINE)
    if not counts:
        return failure(check, job)
    if re.search(r"\d+ (failed|error)", counts[-1]):
        return Row(check, FAILED, counts[-1] + "; stopped at its time limit" * job.timed_out)
    if job.fault:
        return failure(check, job)._replace(note=f"{counts[-1]}; {job.fault}")
    return Row(check, OK, counts[-1])


def races_row(check: str, job: Job) -> Row:
    said = [line.strip("= ") for line in job.lines if line.startswith("=========")]
    if any("Device not supported" in line for line in said):
        return Row(check, NOT_RUN, "compute-sanitizer does not support this device")
    summary = next((line for line in said if line.startswith("RACECHECK SUMMARY")), "")
    if re.search(r"SUMMARY: [1-9]", summary):
        return Row(check, FAILED, summary)
    if job.fault:
        return failure(check, job)
    if not (summary and job.figures):
        return Row(check, FAILED, "compute-sanitizer gave no summary, or the kernels did not run")
    return Row(check, OK, summary)


def memory_row(side: int, job: Job) -> Row:
    check = f"memory, {MEMORY_ITERATIONS} iterations at {side}²"
    if job.fault:
        return failure(check, job)
    used, half = np.array(job.figures["used"]) / 2**20, MEMORY_ITERATIONS // 2
    # The first iterations fill caches, so the second half is held against their end.
    growth, allowed = used[half:].max() - used[half // 2 : half].max(), 8 * side**2 / 2**20
    shown = ", ".join(f"{used[k - 1]:.5g} after {k}" for k in (1, half, len(used)))
    note = f"MiB: {shown}; growth {growth:.3g}, at most {allowed:.3g}"
    return Row(check, OK if growth <= allowed else FAILED, note)


def grouped(cases: list[Case], free: int) -> list[list[Case]]:
    """Cases that can compile side by side: each needs two cores, a context and about 100 grids."""
    groups: list[list[Case]] = [[]]
    for case in cases:
        needs = [2**30 + 100 * own.grid_bytes for own in (*groups[-1], case)]
        if groups[-1] and (sum(needs) > 0.6 * free or len(needs) > max(2, CORES // 2)):
            groups.append([])
        groups[-1].append(case)
    return groups


class Check:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.sizes = options, SMALL if options.small else FULL
        self.folder, self.start = folder, time.monotonic()
        self.end = self.start + options.seconds
        self.jobs: list[Job] = []
        self.card: dict = {}

    @property
    def meaningless(self) -> bool:
        return self.options.small or self.card.get("emulated", False)

    def launch(self, *command: object, grace: float = 0.5) -> Job:
        self.jobs.append(Job(list(map(str, command)), self.folder / str(len(self.jobs)), grace))
        return self.jobs[-1]

    def part(self, *arguments: object, under: tuple[str, ...] = ()) -> Job:
        return self.launch(*under, sys.executable, "benchmarks/gpu_parts.py", *arguments)

    def deadline(self, share: str) -> float:
        return min(self.end, time.monotonic() + SHARES[share] * self.options.seconds)

    def alone(self, name: str, *arguments: object) -> Job:
        job = self.part(name, *arguments)
        job.wait(self.deadline(name))
        return job

    def rows(self) -> Iterator[Row]:
        job, parts = self.alone("card", self.sizes.copy_megabytes), self.options.parts
        if job.fault:
            yield failure("card", job)
            return
        card = self.card = job.figures
        facts = f"{card['free'] / 2**30:.1f} GiB free, copies {card['bandwidth'] / 1e9:.0f} GB/s"
        yield Row("card", OK, f"{card['name']}, {facts} (read plus written)")
        yield from self.untimed()
        side = self.sizes.long_side
        if "memory" in parts:
            yield memory_row(side, self.alone("memory", side))
        if "transforms" in parts:
            sizes = {"radio": f"{side}² pixels and points", "sphere": f"nside {side // 4}"}
            for name, size in sizes.items():
                job = self.alone("transform", name, side)
                yield agreement(f"{name} and adjoint, {size}", job, TOLERANCES[name])
        if "times" in parts:
            yield from self.times()
        if left_out := [part for part in PARTS if part not in parts]:
            yield Row(", ".join(left_out), NOT_RUN, "left out by --parts")

    def untimed(self) -> Iterator[Row]:
        """The parts that can share the card."""
        parts, side, deadline = self.options.parts, self.sizes.short_side, self.deadline("together")
        started = []
        if "tests" in parts:
            check = (
                f"device tests, only {self.sizes.tests[0]}" if self.sizes.tests else "device tests"
            )
            started.append((check, self.pytest(), tests_row))
        if "inference" in parts:
            check = f"inference at {side}² against the host"
            judge = functools.partial(agreement, tolerance=TOLERANCES["inference"])
            started.append((check, self.part("inference", side), judge))
        if "races" in parts:
            started.append(("races in shared memory", *self.sanitizer(side)))
        for check, job, judge in started:
            job.wait(deadline)
            yield judge(check, job)

    def pytest(self) -> Job:
        flags = ["-q", "--color=no", "-p", "pytest_nifty_cl", "-m", "cuda", "--require-cuda"]
        flags += ["--continue-on-collection-errors"]
        if not self.sizes.tests and importlib.util.find_spec("xdist"):
            workers = max(1, min(CORES - 2, 14, self.card["free"] >> 31))
            flags += ["-n", str(workers), "--dist", "worksteal"]
        return self.launch(sys.executable, "-m", "pytest", *flags, *self.sizes.tests, grace=10)

    def sanitizer(self, side: int) -> tuple[Job, Callable[[str, Job], Row]]:
        """The job and its judge. Without the tool, the kernels still run, unwatched."""
        toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
        tool = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
        if tool and not self.card["emulated"]:
            under = tool, "--tool", "racecheck", "--error-exitcode", "1"
            return self.part("kernels", side, under=under), races_row
        reason = "cannot watch the emulator" if tool else f"is neither on PATH nor in {toolkit}"

        def unwatched(check: str, job: Job) -> Row:
            if job.fault:
                return failure(check, job)
            return Row(check, NOT_RUN, f"compute-sanitizer {reason}")

        return self.part("kernels", side), unwatched

    def times(self) -> Iterator[Row]:
        sides, dtypes = self.options.sides or self.sizes.sides, ("float64", "float32")
        cases = [
            Case(n, dtype, part) for n in sides for dtype in dtypes for part in ("ours", "peer")
        ]
        if self.options.small:  # One run shows that the peer's code works, and takes the longest.
            cases = [case for case in cases if case[1:] != ("float64", "peer")]
        groups, jobs = grouped(cases, self.card["free"]), {}
        for k, group in enumerate(groups):
            jobs |= self.take_turns(group, (self.end - time.monotonic()) / (len(groups) - k))
        verdicts = []
        for kind in PRODUCTS:
            own = [case for case in cases if case.part == "ours"]
            rows = [(case.side, self.time_row(kind, case, jobs)) for case in own]
            yield from (row for _, row in rows)
            verdicts += goals(kind, rows, self.meaningless)
        yield from verdicts

    def take_turns(self, group: list[Case], seconds: float) -> dict[Case, Job]:
        """All compile at once. Then each is timed while the others sleep."""
        start, jobs = time.monotonic(), {}
        for case in group:
            platform = ["any" if self.meaningless else "gpu"] * (case.part == "peer")
            count = self.sizes.timed_iterations
            jobs[case] = self.part(case.part, case.side, case.dtype, count, *platform)
        for job in jobs.values():
            job.wait(start + 0.75 * seconds, until_ready=True)
        for k, job in enumerate(jobs.values()):
            job.give_turn()
            now = time.monotonic()
            # Twice an even share, since the cases differ; a hang still leaves time to the rest.
            job.wait(now + (start + seconds - now) * 2 / (len(jobs) - k + 1))
        return jobs

    def time_row(self, kind: str, case: Case, jobs: dict[Case, Job]) -> Row:
        own, peer = jobs[case], jobs.get(case._replace(part="peer"))
        figures = peer.figures if peer else {"absent": "left out by --small"}
        notes = [own.fault, "meaningless" * self.meaningless]
        if reason := figures.get("absent") or peer.fault:
            notes.append(f"nifty.re: {reason}")
        status = failure("", own).status if own.fault else OK
        if self.options.small and peer and peer.fault:  # It tests this script, not the card.
            status = FAILED
        floor = PRODUCTS[kind] * GRIDS * case.grid_bytes / self.card["bandwidth"]
        check, note = f"{kind}, {case.side}², {case.dtype}", "; ".join(filter(None, notes))
        return Row(check, status, note, own.figures.get(kind), floor, figures.get(kind))

    def save(self, rows: list[Row], state: str) -> str:
        title = f"GPU check: {state} after {time.monotonic() - self.start:.0f} s."
        if self.meaningless:
            cause = "emulated" if self.card.get("emulated") else "--small"
            title += f" ALL TIMES ARE MEANINGLESS ({cause})."
        table, path = render(title, rows), self.options.output
        path.write_text(table, encoding="utf-8")
        logs = ("\n".join([f"$ {shlex.join(job.command)}", *job.lines]) for job in self.jobs)
        Path(f"{path}.log").write_text("\n\n".join(logs) + "\n", encoding="utf-8")
        return table


def parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--small", action="store_true", help="tiny sizes, for the emulator")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sides", nargs="+", type=int, help="of the timed images")
    parser.add_argument("--seconds", type=int, help=f"for all parts; by default {FULL.seconds}")
    parser.add_argument("--output", type=Path, default=Path("build/gpu-check.txt"))
    options = parser.parse_args()
    if options.seconds is None:
        options.seconds = (SMALL if options.small else FULL).seconds
    if options.seconds < 1:
        parser.error(f"--seconds must be positive, got {options.seconds}")
    if options.sides and min(options.sides) < 8:
        parser.error(f"--sides must be at least 8, got {options.sides}")
    options.sides = sorted(set(options.sides or ()))
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        options.output.open("a").close()
    except OSError as error:
        parser.error(f"--output must be a file that can be written, got {options.output}: {error}")
    return options


def main() -> int:
    options, rows = parsed(), []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        check = Check(options, Path(folder))
        try:
            for row in check.rows():
                rows.append(row)
                check.save(rows, "not finished")
                print(f"{row.check}: {row.status}", file=sys.stderr)
        except KeyboardInterrupt:
            rows.append(Row("the remaining parts", UNFINISHED, "interrupted"))
        finally:
            for job in check.jobs:
                job.kill()
        found = {row.status for row in rows}
        state = next((status for status in (FAILED, UNFINISHED) if status in found), "passed")
        print(f"\n{check.save(rows, state)}")
    print(f"The table is in {options.output}, and each part's output in {options.output}.log.")
    return int(state != "passed")


if __name__ == "__main__":
    sys.exit(main())
