"""The private operators, attributes and classes that programs use, against the incumbent's."""

import importlib
import inspect

import numpy as np
import pytest
from catalogue.frame import random_field
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import nifty_cl as ift
from nifty_cl.compat import internals, private
from nifty_cl.compat.paths import NAMES_BY_PATH


def member(lib, path, name):
    if lib is not ift:
        return getattr(importlib.import_module(f"nifty.cl.{path}"), name)
    return next(getattr(own, name) for own in (ift, internals, private) if hasattr(own, name))


def numbers(x):
    parts = x.values() if hasattr(x, "keys") else [x]
    return np.concatenate([np.ravel(part.asnumpy()) for part in parts])


def bins(lib):
    return lib.PowerSpace(lib.RGSpace((6, 4), (0.3, 0.5)).get_default_codomain())


def wavy(x):
    return np.exp(np.sin(x))


def private_operator(lib, name, place):
    spaces = [lib.UnstructuredDomain(2), lib.RGSpace((2, 1))]
    spaces = [bins(lib)] if place is None else [*spaces[:place], bins(lib), *spaces[place:]]
    if name == "_InterpolationOperator":
        through = (lambda x: x.log(), lambda x: x.exp()) if place else ()
        build = member(lib, "library.special_distributions", name)
        return build(tuple(spaces), wavy, -2, 2, 0.3, *through)
    build = member(lib, "library.correlated_fields", name)
    if name == "_Distributor":
        domains = ((lib.UnstructuredDomain(n), *spaces) for n in (3, 4))
        return build([2, 0, 2, 2], *map(lib.makeDomain, domains))
    return build(tuple(spaces), place or 0)


OPERATORS = "_Distributor _InterpolationOperator _Normalization _SlopeRemover _TwoLogIntegrations"


@pytest.mark.parametrize("place", [None, 0, 1])
@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_have_the_incumbents_values_jacobians_and_draws(incumbent, name, place):
    def results(lib):
        with lib.random.Context(1):
            op, rng = private_operator(lib, name, place), np.random.default_rng(0)
            next_draw = lib.from_random(lib.RGSpace(1))
        x, dx, dy = (random_field(lib, part, rng) for part in (op.domain, op.domain, op.target))
        jac = op(lib.Linearization.make_var(x)).jac
        return [y.asnumpy() for y in (op(x), jac(dx), jac.adjoint(dy), next_draw)]

    for found, wanted in zip(results(ift), results(incumbent)):
        assert_allclose(found, wanted, rtol=1e-10, atol=1e-13, strict=True)


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_keep_device_and_precision_and_compile(name, device_id):
    op = private_operator(ift, name, 0)
    x = ift.from_random(op.domain)
    with ift.config.override(compile_min_size=0):
        found = ift.compile(op)(x.astype(np.float32).at(device_id))
    assert (found.dtype, found.device_id) == (np.float32, device_id)
    assert_allclose(found.asnumpy(), op(x).asnumpy(), atol=1e-5)


@given(st.floats(-3, 0), st.floats(0.05, 0.5), st.lists(st.floats(-4, 4), min_size=1, max_size=5))
def test_interpolation_is_scipys_spline_also_outside_the_table(low, step, points):
    nodes, line = np.arange(low, 2, step), ift.RGSpace(len(points))
    op = private._InterpolationOperator(line, wavy, low, 2, step)
    found = op(ift.Linearization.make_var(ift.makeField(line, np.array(points))))
    for order, values in enumerate([found.val, found.jac(ift.full(line, 1.0))]):
        assert_allclose(values.asnumpy(), CubicSpline(nodes, wavy(nodes))(points, order), atol=1e-9)


@pytest.mark.parametrize("name", ["_log_k_lengths", "_relative_log_k_lengths", "_log_vol"])
def test_logarithms_of_the_bins(incumbent, name):
    found, wanted = (
        member(lib, "library.correlated_fields", name)(bins(lib)) for lib in (ift, incumbent)
    )
    assert type(found).__name__ == type(wanted).__name__
    assert_allclose(found, getattr(wanted, "val", wanted), atol=1e-14)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: private._SlopeRemover(ift.RGSpace(4)), "domain.space. must be .*PowerSpace"),
        (lambda: private._TwoLogIntegrations(ift.PowerSpace(ift.LMSpace(1))), "3 bins, got 2"),
        (lambda: private._Distributor([0], ift.RGSpace(2), ift.RGSpace(3)), "dofdex must"),
        (lambda: private._InterpolationOperator((), wavy, 1, 0, 0.1), "xmax must"),
        (lambda: private._InterpolationOperator((), wavy, 0, 1, 0.1, ift.log), "inv_table_func"),
        (lambda: private._InterpolationOperator((), wavy, 0, 1, 0.1, ift.exp, ift.exp), "undo"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def incumbent_classes():
    for path in NAMES_BY_PATH:
        module = importlib.import_module(f"nifty.cl.{path}")
        for name, kind in inspect.getmembers(module, inspect.isclass):
            if kind.__module__ == module.__name__ and (name[0] != "_" or name in private.__all__):
                yield kind, member(ift, path, name)


def test_classes_derive_from_each_other_as_the_incumbents_do(incumbent):
    pairs = list(incumbent_classes())
    assert len(pairs) > 120
    differing = [
        (theirs.__name__, their_base.__name__)
        for theirs, ours in pairs
        for their_base, our_base in pairs
        if issubclass(ours, our_base) != issubclass(theirs, their_base)
    ]
    assert differing == []


def names_for_expressions(lib):
    line = lib.RGSpace(4)
    f, counts = lib.makeField(line, np.arange(1.0, 5)), lib.makeField(line, np.array([0, 1, 1, 0]))
    a, b, D = lib.FieldAdapter(line, "a"), lib.FieldAdapter(line, "b"), lib.makeOp(f, None, float)
    M, N = lib.MatrixProductOperator(line, np.tri(4)), a.exp()
    G, P = lib.GaussianEnergy(f, D), lib.PoissonianEnergy(counts)
    A, AB = f.ducktape_left("a"), lib.MultiField.from_dict({"a": f, "b": 2 * f})
    return locals() | {"fixed": lambda op, x: op.simplify_for_constant_input(x)[1]}


KINDS = """
    D@D D+D 2*D M@M M@D M+M M-D M*M M*f M+f M/2 N/N 1/N -N N**2 N+N+N N*N*N M@N M.exp() M.adjoint
    D.inverse (M+D).inverse (M@M).adjoint M.ducktape("a") N.ducktape_left("c") lib.makeOp(AB)
    G@N 2*G G+P G-G G.ducktape("a") lib.StandardHamiltonian(G@N) lib.SandwichOperator.make(M,D)
    fixed(M,f) fixed(N,A) fixed(a+b,AB) fixed(N*b,AB) fixed(G,f) fixed(G@a+P@b,AB)
    fixed(lib.StandardHamiltonian(G@N),A) fixed((a+b).exp(),A) fixed(G@(N*b),A)
    fixed(lib.StandardHamiltonian(G@(N*b)),A)
"""
ATTRIBUTES = """
    M._mat D._ldiag M.adjoint._op (M@D)._ops[0] (M@N)._ops[0] (M+D)._ops[0] lib.makeOp(AB)._ops[1]
    (N+b+N)._op1 (N+b+N)._op2 (N*b)._op1 (N/b)._op2 lib.SandwichOperator.make(M,D)._op
    lib.InversionEnabler(D,None)._op lib.Adder(f)._a lib.VdotOperator(f)._field fixed(N,A)._output
    G._data G._icov P._d (2*(G@N))._op fixed(G,2*f)._output
    fixed(lib.StandardHamiltonian(G@N),A)._output
"""
LIKELIHOODS = """
    G P G@N 2*G G@a+P@b lib.GaussianEnergy(domain=line,sampling_dtype=float)
    lib.BernoulliEnergy(counts) lib.StudentTEnergy(line,3.)
    lib.VariableCovarianceGaussianEnergy(line,"a","b",float)
"""


def evaluated(expression, *libs):
    return [eval(expression, names_for_expressions(lib)) for lib in libs]


def test_results_of_the_algebra_are_instances_of_the_same_classes(incumbent):
    pairs = list(incumbent_classes())
    for expression in KINDS.split():
        found, wanted = evaluated(expression, ift, incumbent)
        answers = {theirs.__name__ for theirs, ours in pairs if isinstance(found, ours)}
        assert answers == {t.__name__ for t, _ in pairs if isinstance(wanted, t)}, expression


def test_private_attributes_hold_the_same(incumbent):
    for expression in ATTRIBUTES.split():
        found, wanted = evaluated(expression, ift, incumbent)
        if ift.is_operator(found):
            found, wanted = (
                found(ift.full(found.domain, 2.0)),
                wanted(incumbent.full(wanted.domain, 2.0)),
            )
        assert type(found).__name__ == type(wanted).__name__, expression
        assert_allclose(numbers(found), numbers(wanted), err_msg=expression)


@pytest.mark.parametrize("expression", LIKELIHOODS.split())
def test_a_likelihood_lends_its_residual(incumbent, expression):
    def parts(lib):
        (energy,) = evaluated(expression, lib)
        x = lib.full(energy.domain, 0.4)
        misfit = energy._res.force(x)
        return map(numbers, (misfit, energy._sqrt_data_metric_at(x)(misfit)))

    for found, wanted in zip(parts(ift), parts(incumbent)):
        assert_allclose(found, wanted)


@pytest.mark.parametrize(
    "expression",
    [
        "lib.InverseGammaEnergy(f, 2.0)",
        "lib.compile(G @ N)",
        "lib.GaussianEnergy(AB) + P @ b",
        "G @ a + internals.ConstantLikelihoodEnergyOperator(1.0)",
    ],
)
def test_the_lent_parts_make_up_the_normalized_residual(expression):
    energy = eval(expression, names_for_expressions(ift) | {"internals": internals})
    x = ift.full(energy.domain, 0.4)
    borrower = ift.LikelihoodEnergyOperator(energy._res, energy._sqrt_data_metric_at)
    ift.extra.assert_allclose(borrower.normalized_residual(x), energy.normalized_residual(x))


def test_a_residual_may_need_only_some_keys():
    names = names_for_expressions(ift)
    energy = ift.LikelihoodEnergyOperator(names["a"], lambda x: ift.makeOp(x["b"]))
    assert_allclose(energy.normalized_residual(names["AB"]).asnumpy(), [2, 8, 18, 32])


def test_fully_fixed_likelihoods_still_add_up_to_a_likelihood():
    for expression in ("fixed(G@a,A)+G@b", "G@b+fixed(G@a,A)"):
        (total,) = evaluated(expression, ift)
        assert ift.is_likelihood_energy(total)
        assert total(ift.full(total.domain, 0.0)).s_sum() == (1 + 8 + 27 + 64) / 2


def test_a_gaussians_data_can_be_noted_again_but_not_replaced():
    data = ift.full(ift.RGSpace(2), 1.0)
    energy = ift.GaussianEnergy(data)
    energy._data = data
    with pytest.raises(AttributeError, match="cannot change"):
        energy._data = 2 * data
    assert energy._data is data


def test_an_inverse_gamma_prior_draws_ten_numbers_only_in_the_incumbent(incumbent):
    def next_draw(lib, skipped):
        with lib.random.Context(1):
            lib.InverseGammaOperator(lib.RGSpace(2), 1.0, 1.0)
            return lib.from_random(lib.RGSpace(skipped + 1)).asnumpy()[-1]

    assert next_draw(ift, 10) == next_draw(incumbent, 0)
