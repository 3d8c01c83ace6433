"""Time `sesolve` and `mesolve` beside QuTiP's dense solvers, at equal accuracy.

    python benchmarks/quantum.py [--device 0] [--sizes 32 64] [--problems cavity]

Each method runs at the loosest tolerance, in steps of half a decade, at which no saved state is
further than `--error` from a reference. Runs of less than two seconds are repeated, and the best
time counts. The table shows the fastest of QuTiP's methods. QuTiP always runs on the host, with
dense matrices. Its `mesolve` uses the option "matrix_form" (QuTiP 5.3), since a dense
superoperator takes 4 GiB at dimension 128.
"""

import argparse
import collections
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
RUNGS_PER_DECADE, ROUNDS, LONG_RUN_SECONDS = 2, 4, 2.0

Finding = collections.namedtuple("Finding", "seconds error rung run")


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


def pulse(size):
    """The unstructured system under a Gaussian pulse."""
    H, (jump, other), ket = random(size)
    return [*H, [other + other.conj().T, lambda t: 3 * math.exp(-2 * (t - 2.5) ** 2)]], [jump], ket


def function(size):
    """The pulse, with the Hamiltonian as one function of time."""
    return pulse(size)


PROBLEMS = {problem.__name__: problem for problem in (cavity, random, driven, pulse, function)}


def as_function(fixed, driven_term):
    matrix, coefficient = driven_term
    return lambda t: fixed + coefficient(t) * matrix


def converted(name, size, solver, convert):
    terms, jumps, ket = PROBLEMS[name](size)
    H = [[convert(term[0]), term[1]] if isinstance(term, list) else convert(term) for term in terms]
    state = ket if solver == "sesolve" else ket @ ket.conj().T
    H = as_function(*H) if name == "function" else H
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


def timed(run, rung):
    start = time.perf_counter()
    states = run(10 ** (rung / RUNGS_PER_DECADE))
    return time.perf_counter() - start, states


def loosest(run, rung, reference, target, to_beat=math.inf):
    """Walk from a guess to the loosest sufficient tolerance. Give up where it is clearly slower."""
    found, tried = Finding(math.inf, math.nan, rung, run), set()
    while rung not in tried and -13 <= rung / RUNGS_PER_DECADE <= -2:
        tried.add(rung)
        seconds, states = timed(run, rung)
        error = np.linalg.norm(states() - reference, axis=(1, 2)).max()
        if error <= target:
            found = Finding(seconds, error, rung, run)
        if seconds > 2 * to_beat + 0.1:
            break
        rung += 1 if error <= target else -1
    return found


def fastest_times(findings):
    """Repeat the short runs in turns, so that a busy spell of the machine meets them all."""
    best = {name: found.seconds for name, found in findings.items()}
    for _ in range(ROUNDS):
        for name, found in findings.items():
            if best[name] < LONG_RUN_SECONDS:
                for _ in range(1 + int(0.2 / best[name])):
                    best[name] = min(best[name], timed(found.run, found.rung)[0])
    return best


def compare(solver, name, size, device, target, guesses):
    """One row of the table. `guesses` carries each method's tolerance to the next size."""
    theirs = converted(name, size, solver, lambda matrix: qutip.Qobj(matrix).to("dense"))
    ours = converted(name, size, solver, lambda matrix: ift.AnyArray(matrix).at(device))
    reference = run_qutip("vern9", solver, *theirs, target * 1e-4)()
    constant_ket = solver == "sesolve" and name in ("cavity", "random")
    first_guess, findings = round(RUNGS_PER_DECADE * math.log10(target)), {}
    for method in METHODS + METHODS_FOR_CONSTANT_KETS * constant_ket:
        run = functools.partial(run_qutip, method, solver, *theirs)
        to_beat = min((found.seconds for found in findings.values()), default=math.inf)
        findings[method] = loosest(
            run, guesses.get(method, first_guess), reference, target, to_beat
        )
    run = functools.partial(run_ours, solver, *ours)
    findings["ours"] = loosest(run, guesses.get("ours", first_guess), reference, target)
    guesses.update({method: found.rung for method, found in findings.items()})
    seconds = fastest_times(findings)
    own, rival = seconds.pop("ours"), min(seconds, key=seconds.get)
    return (
        f"{1e3 * own:12.1f} {findings['ours'].error:8.0e} {1e3 * seconds[rival]:10.1f}"
        f" {findings[rival].error:8.0e} {rival:>7} {seconds[rival] / own:9.2f}"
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
    print("solver  problem   size  nifty_cl/ms    error   QuTiP/ms    error  method  speed-up")
    for solver in args.solvers:
        for name in args.problems:
            guesses = {}
            for size in args.sizes:
                row = compare(solver, name, size, args.device, args.error, guesses)
                print(f"{solver} {name:8} {size:5} {row}", flush=True)


if __name__ == "__main__":
    main()
