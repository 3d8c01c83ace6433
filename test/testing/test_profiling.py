import pstats

import pytest

import nifty_cl as ift

GRID = ift.RGSpace(3)
A, B = ift.FieldAdapter(GRID, "a"), ift.FieldAdapter(GRID, "b")
USES = ["apply", "apply_lin", "jac", "jac.adjoint"]


def test_exec_time_of_an_operator(device_id, tmp_path):
    counter, before = ift.CountingOperator(GRID), ift.random.getState()
    assert list(ift.exec_time(counter, ntries=4, device_id=device_id)) == USES
    assert (counter.count_apply, counter.count_jac, counter.count_jac_adj) == (5, 5, 5)
    assert ift.random.getState() == before
    ift.exec_time(counter, verbose=True, dump_prefix=tmp_path / "run")
    assert any(name == "apply" for *_, name in pstats.Stats(str(tmp_path / "run_jac.prof")).stats)


def test_exec_time_has_the_incumbents_keys(incumbent):
    def keys(lib):
        likelihood = lib.GaussianEnergy(lib.full(lib.RGSpace(3), 1.0))
        energy = lib.EnergyAdapter(lib.full(likelihood.domain, 0.0), likelihood, want_metric=True)
        return [set(lib.exec_time(thing)) for thing in (likelihood, energy)]

    assert keys(ift) == keys(incumbent)


def rows(table):
    return [(int(line.split()[2]), line.split()[3]) for line in table.splitlines()]


def test_tree_profiles():
    op = A.exp() * B
    x = ift.full(op.domain, 1.0)
    assert rows(ift.recursive_operator_tree_profile(op, x, 1)) == [
        (0, "Product"),
        (1, "Composition"),
        (2, "PointwiseOperator"),
        (2, "FieldAdapter"),
        (1, "FieldAdapter"),
    ]
    hamiltonian = ift.StandardHamiltonian(ift.GaussianEnergy(x["a"]) @ op)
    tables = ift.full_recursive_operator_tree_profile(hamiltonian, x, 1, depth=2)
    assert list(tables) == USES
    assert rows(tables["apply"]) == rows(tables["apply_lin"])
    assert (2, "Product") in rows(tables["apply"]) and max(rows(tables["apply"]))[0] == 2


def test_bad_input():
    with pytest.raises(TypeError, match="obj must be an operator or an Energy"):
        ift.exec_time(ift.full(GRID, 1.0))
    with pytest.raises(ValueError, match="ntries must be positive"):
        ift.recursive_operator_tree_profile(A, ift.full(A.domain, 1.0), 0)
