"""Print the tables of docs/performance.rst, and draw its figure.

    python benchmarks/run.py [SECTION ...] [--device 0] [--problems image cube] [--output DIR]

Each figure comes from a fresh process. nifty.cl and nifty.re are timed too if `nifty` is installed.
"""

import argparse
import functools
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import convergence
from problems import PROBLEMS

SIDES = (128, 256, 512, 1024, 2048)


def installed(*modules):
    return all(importlib.util.find_spec(module) for module in modules)


@functools.cache
def measured(library, problem, *flags, launcher=(), cache=None, script="measure.py"):
    command = [
        *launcher,
        sys.executable,
        "-W",
        "ignore",
        Path(__file__).with_name(script),
        library,
        problem,
        *map(str, flags),
    ]
    environment = os.environ | ({"NIFTY_CL_CACHE": cache} if cache else {})
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


class Benchmarks:
    def __init__(self, options, cache):
        self.options, self.cache = options, cache
        self.rows = {}

    def ours(self, problem, *flags, **settings):
        flags = *flags, "--device", self.options.device
        return measured("nifty_cl", problem, *flags, cache=f"{self.cache}/{problem}", **settings)

    def cold_and_warm(self, problem):
        return self.ours(problem), self.ours(problem, "--iterations", 3)

    def peer(self, library, problem):
        if not installed("nifty", *["jax"] * (library == "nifty.re")):
            return None
        return measured(library, problem, "--device", self.options.device)

    def peers(self):
        yield "Problem", "nifty_cl", "nifty.cl", "nifty.re", "× nifty.cl", "× nifty.re", "÷ floor"
        for name in self.options.problems:
            ours = self.cold_and_warm(name)[1]
            others = [self.peer(library, name) for library in ("nifty.cl", "nifty.re")]
            if others[0] and abs(ours["energy"] / others[0]["energy"] - 1) > 0.01:
                raise SystemExit(
                    f"{name}: the libraries end at other energies: {ours}, {others[0]}"
                )
            step, steps = ours["step"], [other and other["step"] for other in others]
            has_floor = PROBLEMS[name].transforms and self.options.device < 0
            floor = step / measured("floor", name)["step"] if has_floor else None
            self.rows[name] = step, *steps
            yield name, step, *steps, *(other and other / step for other in steps), floor

    def start(self):
        yield "Problem", "empty cache", "warm cache", "nifty.cl", "MB, empty cache", "MB, nifty.cl"
        for name in self.options.problems:
            (cold, warm), old = self.cold_and_warm(name), self.peer("nifty.cl", name) or {}
            totals = cold["total"], warm["total"], old.get("total")
            yield name, *totals, cold["megabytes"], old.get("megabytes")

    def settings(self):
        yield "Problem", "default", "float32", "one thread", "compiler off"
        for name in self.options.problems:
            variants = [["--float32"], ["--threads", 1], ["--plain", "--iterations", 2]]
            steps = [self.cold_and_warm(name)[1], *(self.ours(name, *v) for v in variants)]
            yield name, *(figures["step"] for figures in steps)

    def growth(self):
        yield "Side", "seconds", "ns per n log₂ n", "MB", "bytes per added pixel"
        first = None
        for side in SIDES:
            pixels = side * side
            figures = self.ours("image", "--pixels", pixels, "--iterations", 2)
            first = first or (pixels, figures["megabytes"])
            added = (figures["megabytes"] - first[1]) * 2**20 / max(pixels - first[0], 1)
            per_work = 1e9 * figures["step"] / (pixels * (pixels.bit_length() - 1))
            self.rows[side] = figures["step"]
            yield side, figures["step"], per_work, figures["megabytes"], added or None

    def ranks(self):
        yield "Ranks of one thread", "image", "cube"
        if shutil.which("mpiexec") and installed("mpi4py"):
            cores = len(os.sched_getaffinity(0))
            for count in (n for n in (1, 2, 4) if n <= cores):
                launcher, flags = ("mpiexec", "-n", str(count)), ("--mpi", "--threads", 1)
                runs = (self.ours(name, *flags, launcher=launcher) for name in ("image", "cube"))
                yield count, *(figures["step"] for figures in runs)

    def addition(self):
        yield "Library", "µs for a + b on 16 pixels"
        for library in ["nifty_cl", *["nifty.cl"] * installed("nifty")]:
            yield library, 1e6 * measured(library, "addition")["step"]

    def convergence(self):
        """Seconds to a right posterior, with an empty cache. nifty.cl gets the smallest problem."""
        yield "Problem", *convergence.SOLVERS
        for k, name in enumerate(convergence.PROBLEMS):
            chosen = convergence.SOLVERS[: 3 if k == 0 and installed("nifty") else 2]
            yield name, *(self.time_to_right(solvers, name) for solvers in chosen)

    def time_to_right(self, solvers, name):
        flags, cache = ("--device", self.options.device), f"{self.cache}/{name} {solvers}"
        figures = measured(solvers, name, *flags, cache=cache, script="convergence.py")
        state = "right" if figures["right"] else "not right"
        return f"{cell(figures['seconds'])} s ({state} after {figures['iterations']})"

    def draw(self, path):
        import matplotlib.figure

        figure = matplotlib.figure.Figure((9, 3.6), layout="constrained")
        bars, lines = figure.subplots(1, 2, width_ratios=(3, 2))
        names = [name for name in self.rows if isinstance(name, str)]
        for k, library in enumerate(("nifty_cl", "nifty.cl", "nifty.re")):
            own = [(i + 0.27 * (k - 1), self.rows[name][k]) for i, name in enumerate(names)]
            if own := [(place, seconds) for place, seconds in own if seconds]:
                bars.barh(*zip(*own), height=0.27, label=library)
        bars.set(yticks=range(len(names)), yticklabels=names, xscale="log")
        bars.set(xlabel="seconds per iteration", ylim=(len(names) - 0.5, -0.5))
        bars.legend(loc="upper center", ncols=3, bbox_to_anchor=(0.5, 1.13), frameon=False)
        if sides := [side for side in SIDES if side in self.rows]:
            work = [side * side * (side.bit_length() - 1) for side in sides]
            guide = [self.rows[sides[0]] * amount / work[0] for amount in work]
            lines.loglog(sides, [self.rows[side] for side in sides], "o-", label="nifty_cl, image")
            lines.loglog(sides, guide, ":", color="gray", label="n log n")
            lines.set_xticks(sides, [f"{side}²" for side in sides])
            lines.set(xlabel="pixels", ylabel="seconds per iteration")
            lines.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
            lines.legend(frameon=False)
        figure.savefig(path, dpi=100)


def cell(value):
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def main():
    sections = ["peers", "start", "settings", "growth", "ranks", "addition", "convergence"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {sections}; by default all")
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--device", type=int, default=-1)
    parser.add_argument("--output", type=Path, default=Path("output"))
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"sections must be among {sections}, got {sorted(unknown)}")
    with tempfile.TemporaryDirectory() as cache:
        benchmarks = Benchmarks(options, cache)
        for section in options.sections or sections:
            print(f"\n{section}")
            for row in getattr(benchmarks, section)():
                print("   " + ", ".join(map(cell, row)), flush=True)
    if any(isinstance(name, str) for name in benchmarks.rows):
        options.output.mkdir(parents=True, exist_ok=True)
        benchmarks.draw(options.output / "performance.png")


if __name__ == "__main__":
    main()
