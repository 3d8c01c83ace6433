"""Correlated fields, dynamics and the density estimator."""

import numpy as np
from catalogue.frame import entry, random_field

SPECTRUM = {
    "fluctuations": (2.0, 0.5),
    "flexibility": (1.0, 0.3),
    "asperity": (0.5, 0.1),
    "loglogavgslope": (-3.0, 0.5),
}
SMOOTH = {**SPECTRUM, "asperity": None}
POWER_LAW = {**SMOOTH, "flexibility": None}
MATERN = {"scale": (2.0, 0.5), "cutoff": (1.0, 0.3), "loglogslope": (-3.0, 0.5)}
OFFSET = 1.0, (3.0, 0.5)


def one_space(ift, maker):
    maker.add_fluctuations(ift.RGSpace((4, 3), (0.5, 0.2)), **SPECTRUM)
    maker.set_amplitude_total_offset(*OFFSET)


def no_zero_mode(ift, maker):
    maker.add_fluctuations(ift.RGSpace(9, 0.5), **SMOOTH)
    maker.set_amplitude_total_offset(None, None)


def given_offset(ift, maker):
    grid = ift.RGSpace(8)
    maker.add_fluctuations(grid, **POWER_LAW, harmonic_partner=grid.get_default_codomain())
    mean = ift.makeField(grid, np.arange(8.0))
    maker.set_amplitude_total_offset(mean, ift.LognormalTransform(1.0, 0.3, "z", 0))


def matern(ift, maker):
    maker.add_fluctuations_matern(ift.RGSpace((4, 3), 0.7), **MATERN)
    maker.set_amplitude_total_offset(*OFFSET)


def product(ift, maker):
    maker.add_fluctuations(ift.RGSpace(5, 0.5), **POWER_LAW, prefix="a")
    maker.add_fluctuations(ift.RGSpace((3, 2), 0.4), **SPECTRUM, prefix="b", index=0)
    maker.add_fluctuations_matern(ift.RGSpace(3, 2.0), **MATERN, adjust_for_volume=False)
    maker.set_amplitude_total_offset(*OFFSET)


def unit_spread(ift, maker):
    maker.add_fluctuations(ift.RGSpace(5, 0.5), **POWER_LAW, prefix="a")
    maker.add_fluctuations(ift.RGSpace(6), **SMOOTH, prefix="b")
    maker.set_amplitude_total_offset(0.5, 1.0)


def three_copies(ift, maker):
    own = {**SPECTRUM, "fluctuations": ([1.0, 2.0], [0.1, 0.3])}
    maker.add_fluctuations(ift.RGSpace(6, 0.5), **own, prefix="a", dofdex=[1, 0, 1])
    maker.add_fluctuations(ift.RGSpace(6), **SMOOTH, prefix="b")
    maker.set_amplitude_total_offset(*OFFSET, dofdex=[0, 1, 2])


def filled_maker(ift, model):
    maker = ift.CorrelatedFieldMaker("cf_", 3 if model is three_copies else 0)
    model(ift, maker)
    return maker


MODELS = [one_space, no_zero_mode, given_offset, matern, product, unit_spread, three_copies]


@entry("CorrelatedFieldMaker", options={"model": MODELS})
def correlated_field(ift, rng, model):
    return filled_maker(ift, model).finalize()


@entry("CorrelatedFieldMaker", options={"model": [matern, product, three_copies]})
def fluctuations(ift, rng, model):
    maker = filled_maker(ift, model)
    last = len(maker.fluctuations) - 1
    return (
        maker.total_fluctuation.ducktape_left("total")
        + maker.slice_fluctuation(last).ducktape_left("slice")
        + maker.average_fluctuation(0).ducktape_left("average")
        + maker.fluctuations[last].ducktape_left("amplitude")
        + maker.get_normalized_amplitudes()[0].ducktape_left("normalized")
    )


@entry("CorrelatedFieldMaker", options={"model": [one_space, no_zero_mode]})
def power_spectrum(ift, rng, model):
    return filled_maker(ift, model).power_spectrum


@entry("CorrelatedFieldMaker", options={"healpix": [False, True]})
def spherical_field(ift, rng, healpix):
    maker = ift.CorrelatedFieldMaker("")
    if healpix:
        maker.add_fluctuations(ift.HPSpace(2), **SPECTRUM)
    else:
        maker.add_fluctuations_matern(ift.GLSpace(3), **MATERN)
        maker.add_fluctuations(ift.RGSpace(3, 0.7), **POWER_LAW)
    maker.set_amplitude_total_offset(*OFFSET)
    return maker.finalize()


@entry("CorrelatedFieldMaker", incumbent=False)
def padded_copies(ift, rng):
    maker = ift.CorrelatedFieldMaker("", 2)
    maker.add_fluctuations(ift.RGSpace((3, 2)), **SPECTRUM, padding=(0.3, 0.5))
    maker.add_fluctuations_matern(ift.RGSpace(2), **MATERN, padding=1.0, dofdex=[1, 0])
    maker.set_amplitude_total_offset(0.0, 0.7)
    return maker.finalize()


@entry("SimpleCorrelatedField", options={"part": ["field", "amplitude"], "std": [None, (3, 0.5)]})
def simple_field(ift, rng, part, std):
    field = ift.SimpleCorrelatedField(ift.RGSpace(8, 0.3), 1.0, std, **SPECTRUM, prefix="s")
    return field if part == "field" else field.amplitude


@entry("LightConeOperator", position=np.exp, options={"shape": [(4, 5), (3, 4, 3)]})
def light_cone(ift, rng, shape):
    return ift.LightConeOperator(ift.UnstructuredDomain(len(shape) - 1), ift.RGSpace(shape), 1.5)


def dynamics(ift, rng, build, shape, kind, **settings):
    grid = ift.RGSpace(shape, 0.4).get_default_codomain()
    flags = {"causal": kind == "causal", "minimum_phase": kind == "minimum_phase"}
    op, parts = build(target=grid, sm_s0=2.0, key="k", **flags, **settings)
    # A spike at the origin keeps the Green's function away from its poles.
    position = (0.2 * random_field(ift, op.domain, rng)).asnumpy_rw()
    position["k"].flat[0] = 6.0
    return op, parts, ift.makeField(op.domain, position)


KINDS = ["free", "causal", "minimum_phase"]


@entry("dynamic_operator", options={"kind": KINDS, "padding": [None, 3]})
def dynamic(ift, rng, kind, padding):
    settings = {"harmonic_padding": padding, "sm_x0": 1.3}
    op, _, position = dynamics(ift, rng, ift.dynamic_operator, (6,), kind, **settings)
    return op, position


@entry("dynamic_lightcone_operator", options={"kind": KINDS})
def dynamic_in_cone(ift, rng, kind):
    settings = {"harmonic_padding": [2, 1], "sm_x0": [1.3, 0.8], "sigc": 0.4, "quant": 1.5}
    build = ift.dynamic_lightcone_operator
    op, parts, position = dynamics(ift, rng, build, (5, 4), kind, lightcone_key="c", **settings)
    return op.ducktape_left("response") + parts["lightspeed"].ducktape_left("speed"), position


@entry("density_estimator", options={"defaults": [True, False]})
def density(ift, rng, defaults):
    if defaults:
        return ift.density_estimator(ift.RGSpace(5, 0.5))[0]
    gentle = {**MATERN, "scale": (0.2, 0.05)}
    grids = ift.RGSpace(4, 0.5), ift.RGSpace((2, 3), 0.4)
    return ift.density_estimator(grids, [0.5, 0.4], gentle, (0.3, 0.5), "d")[0]
