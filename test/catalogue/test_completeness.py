"""No public operator escapes the catalogue."""

import inspect
import re

from catalogue.frame import entries

import nifty_cl as ift

ABSTRACT = {
    "Operator",
    "LinearOperator",
    "EndomorphicOperator",
    "EnergyOperator",
    "LikelihoodEnergyOperator",
}
LOWER_CASE_FACTORIES = {
    "convolve",
    "create_harmonic_smoothing_operator",
    "create_power_operator",
    "density_estimator",
    "ducktape",
    "dynamic_lightcone_operator",
    "dynamic_operator",
    "gaussian_likelihood",
    "makeOp",
    "optimise_operator",
    "poisson_likelihood",
}
NO_OPERATORS = {"SampledKLEnergy", "L_BFGS_B", "PS_field"}


def makes_operators(name, thing):
    if inspect.isclass(thing):
        return ift.Operator in thing.__mro__ and name not in ABSTRACT
    named_like_a_class = re.match("[A-Z]", name) and name not in NO_OPERATORS
    return inspect.isfunction(thing) and (named_like_a_class or name in LOWER_CASE_FACTORIES)


def test_every_public_operator_has_an_entry():
    covered = {name for entry in entries() for name in entry.covers}
    public = {name for name, thing in vars(ift).items() if makes_operators(name, thing)}
    assert "MaskOperator" in public
    assert sorted(public - covered) == []


def test_entries_cover_names_that_exist():
    assert sorted({n for entry in entries() for n in entry.covers if not hasattr(ift, n)}) == []
