"""The budget bounds what linearisations hold, and its default knows what is free."""

import gc
import tracemalloc

import numpy as np
import pytest

import nifty_cl as ift
from nifty_cl.backends.host import HOST
from nifty_cl.base import memory
from nifty_cl.objectives import budget
from nifty_cl.objectives.references import array_bytes

FEW, MANY = ift.UnstructuredDomain(5), ift.UnstructuredDomain(8000)


class Exponential(ift.Operator):
    """Its Jacobian keeps a large array in a closure."""

    def __init__(self, domain):
        self._domain = self._target = domain

    def apply(self, x):
        if x.jac is None:
            return x.exp()
        slopes = np.exp([x.val.asnumpy()] * 3)[0]

        class Jacobian(ift.EndomorphicOperator):
            _domain, _capability = self._domain, 3

            def __init__(self, function):
                self._function = function

            def apply(self, x, mode):
                return ift.makeField(self._domain, self._function(x.asnumpy()))

        return x.new(x.val.exp(), Jacobian(lambda values: slopes * values))


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize("compiled", [False, "strict"])
def test_the_budget_bounds_all_that_is_kept_and_changes_no_bit(opaque, compiled):
    spread = ift.Variable(FEW, "a").broadcast(1, MANY) + ift.from_random((FEW, MANY))
    rate = Exponential(spread.target) @ spread if opaque else spread.exp()
    likelihood = ift.PoissonianEnergy(ift.full(rate.target, 1)) @ rate
    hamiltonian = ift.StandardHamiltonian(likelihood, ift.GradientNormController(iteration_limit=1))

    def kept(limit):
        settings = {"linearization_budget": limit, "compile": compiled, "compile_min_size": 0}
        with ift.config.override(settings), ift.random.Context(1):
            start = ift.SampledKLEnergy(ift.full(rate.domain, 0.1), hamiltonian, 8, None)
            start.metric(x := start.position)
            objective = start._linearized.objective
            del start
            tracemalloc.start()
            linearized = objective.linearize(x)
            product = linearized.metric()(x)["a"].asnumpy().tobytes()
            gc.collect()
            size = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
        return size, product

    (bounded, bits), (unbounded, same_bits) = kept(3 * 10**6), kept(10**9)
    assert 10**6 < bounded < 3.3 * 10**6 < unbounded and bits == same_bits


def test_arrays_count_once_and_in_full_unless_the_model_has_them():
    constant, own = np.zeros(1000), np.zeros(100)
    held = [{"view": own[:1]}, ift.AnyArray(own), lambda: constant[5:]]
    assert array_bytes(held, [constant]) == 800
    assert array_bytes(held, None) == 8800


def test_by_default_as_much_stays_free_as_is_kept(monkeypatch):
    size = 10**10
    monkeypatch.setattr(memory, "free_memory", lambda: 1.5 * size)
    first, second = Holder(), Holder()
    assert budget.reserve(first, size, HOST) and not budget.reserve(second, size, HOST)
    del first
    assert budget.reserve(second, size, HOST)


class Holder:
    pass


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    monkeypatch.setattr(memory, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_ranks_on_node", 1)
    write({"proc/meminfo": "MemTotal: 4000 kB\nMemAvailable: 1000 kB\nSwapTotal: 0 kB\n"})
    return write


def test_the_tightest_group_of_version_2_counts(machine):
    assert memory.free_memory() == 1_024_000
    machine(
        {
            "proc/self/cgroup": "0::/slurm/job/step\n",
            "cgroup/slurm/job/step/memory.max": "max",
            "cgroup/slurm/job/step/memory.current": 100,
            "cgroup/slurm/job/memory.max": 5000,
            "cgroup/slurm/job/memory.current": 1000,
            "cgroup/slurm/memory.max": 9000,
            "cgroup/slurm/memory.current": 8000,
            "cgroup/slurm/memory.stat": "anon 7400\nactive_file 100\ninactive_file 500\n",
        }
    )
    assert (memory.total_memory(), memory.free_memory()) == (5000, 1600)
    memory.share_memory_with(4)
    assert memory.free_memory() == 400


def test_a_group_of_version_1_counts(machine, monkeypatch):
    machine(
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/slurm/job/task\n0::/\n",
            "cgroup/memory/slurm/job/memory.limit_in_bytes": 5000,
            "cgroup/memory/slurm/job/memory.usage_in_bytes": 2000,
        }
    )
    assert memory.free_memory() == 3000
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "2")
    assert memory.free_memory() == 1500


def test_the_address_space_in_use_is_not_free(machine, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (500 * 1024, -1))
    machine({"proc/self/status": "Name:\tpython\nGroups:\t\nVmSize:\t 300 kB\n"})
    assert memory.free_memory() == 200 * 1024
