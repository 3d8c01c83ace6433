"""Time `sesolve` and `mesolve` beside QuTiP's dense solvers, at equal accuracy.

    python benchmarks/quantum.py [--device 0] [--sizes 32 64] [--problems cavity]

Each method runs at the loosest tolerance, in steps of a factor of ten, at which no saved state is
further than `--error` from a reference. The table shows the fastest of QuTiP's methods. QuTiP
always runs on the host, with dense matrices. Its `mesolve` uses the option "matrix_form" (QuTiP
5.3), since a dense superoperator takes 4 GiB at dimension 128.
"""

import argparse
import functools
import math
import time

import numpy as np
import qutip

import nifty_cl as ift
from nifty_cl import quantum

TIMES = np.linspace(0, 5, 21)
METHODS = ("adams", "dop853", "tsit5", "vern7", "vern9")
METHODS_FOR_CONSTANT_KETS = ("diag", "krylov")


def cavity(size):
    """A pumped, damped cavity. Its rates are scaled so that every size takes similar steps."""
    a = qutip.destroy(size).full() / math.sqrt(size)
    H = 8 * a.T @ a + a + a.T
    return [H], [a], qutip.coherent(size, math.sqrt(size) / 3).full()


def random(size):
    """Complex matrices without any structure, and two jump operators."""
    rng = np.random.default_rng(size)
    H, *jumps = rng.normal(size=(3, size, size, 2)) @ [1, 1j] / math.sqrt(8 * size)
    return [2 * (H + H.conj().T)], jumps, np.eye(size, 1, dtype=complex)


def driven(size):
    """The cavity with a modulated pump."""
    H, (a,), ket = cavity(size)
    return [*H, [a + a.T, lambda t: math.cos(3 * t)]], [a], ket


PROBLEMS = {problem.__name__: problem for problem in (cavity, random, driven)}


def converted(problem, solver, convert):
    terms, jumps, ket = problem
    H = [[convert(term[0]), term[1]] if isinstance(term, list) else convert(term) for term in terms]
    state = ket if solver == "sesolve" else ket @ ket.conj().T
    return H, [convert(jump) for jump in jumps], convert(state)


def run_ours(solver, H, jumps, state, tolerance):
    options = {"rtol": tolerance, "atol": tolerance / 100, "progress": False}
    operators = (H,) if solver == "sesolve" else (H, jumps)
    result = getattr(quantum, solver)(*operators, state, TIMES, options=options)
    complex(result.final_state[0, 0])  # Wait for the device.
    return lambda: result.states.asnumpy()


def run_qutip(method, solver, H, jumps, state, tolerance):
    options = {"method": method, "normalize_output": False}
    if method != "diag":
        options |= {"atol": tolerance / 100, "nsteps": 10**6}
    if method == "krylov":
        options["krylov_dim"] = min(30, state.shape[0] // 2)
    if method in METHODS:
        options["rtol"] = tolerance
    if solver == "sesolve":
        result = qutip.sesolve(H, state, TIMES, options=options)
    else:
        result = qutip.mesolve(H, state, TIMES, jumps, options={**options, "matrix_form": True})
    return lambda: np.array([state.full() for state in result.states])


def timed(run, tolerance):
    start = time.perf_counter()
    states = run(tolerance)
    return time.perf_counter() - start, states


def measure(run, reference, target, to_beat=math.inf):
    """The best time at the loosest sufficient tolerance, and the error there."""
    for tolerance in target * 10.0 ** np.arange(1, -6, -1):
        seconds, states = timed(run, float(tolerance))
        if seconds > 2 * to_beat + 0.1:  # A tighter tolerance would only be slower.
            break
        error = np.linalg.norm(states() - reference, axis=(1, 2)).max()
        if error <= target:
            repeats = range(min(20, int(2 / seconds)))
            return min([seconds, *(timed(run, float(tolerance))[0] for _ in repeats)]), error
    return math.inf, math.nan


def compare(solver, problem, device, target):
    theirs = converted(problem, solver, lambda matrix: qutip.Qobj(matrix).to("dense"))
    ours = converted(problem, solver, lambda matrix: ift.AnyArray(matrix).at(device))
    reference = run_qutip("vern9", solver, *theirs, target * 1e-4)()
    constant_ket = solver == "sesolve" and len(problem[0]) == 1
    best = (math.inf, math.nan, "none")
    for method in METHODS + METHODS_FOR_CONSTANT_KETS * constant_ket:
        run = functools.partial(run_qutip, method, solver, *theirs)
        best = min(best, (*measure(run, reference, target, best[0]), method))
    seconds, error = measure(functools.partial(run_ours, solver, *ours), reference, target)
    return (
        f"{1e3 * seconds:12.1f} {error:8.0e} {1e3 * best[0]:10.1f} {best[1]:8.0e} {best[2]:>7}"
        f" {best[0] / seconds:9.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    solvers = ["sesolve", "mesolve"]
    parser.add_argument("--device", default="cpu", help='"cpu", a GPU index or "auto"')
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 64, 128, 256, 512])
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--solvers", nargs="+", choices=solvers, default=solvers)
    parser.add_argument("--error", type=float, default=1e-6, help="the accuracy to reach")
    args = parser.parse_args()
    print(f"nifty_cl on {args.device}, QuTiP {qutip.__version__} on the host, complex128")
    print("solver  problem  size  nifty_cl/ms    error   QuTiP/ms    error  method  speed-up")
    for solver in args.solvers:
        for name in args.problems:
            for size in args.sizes:
                row = compare(solver, PROBLEMS[name](size), args.device, args.error)
                print(f"{solver} {name:7} {size:5} {row}", flush=True)


if __name__ == "__main__":
    main()
