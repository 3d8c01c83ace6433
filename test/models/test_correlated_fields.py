import logging
import pickle

import numpy as np
import pytest
from catalogue.entries_models import (
    MATERN,
    POWER_LAW,
    SPECTRUM,
    filled_maker,
    product,
    three_copies,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nifty_cl as ift

SHARP = 1e-9


def lognormal(prior, x):
    q = np.log(1 + (prior[1] / prior[0]) ** 2)
    return np.exp(np.log(prior[0]) - q / 2 + np.sqrt(q) * x)


def wave_numbers(grid):
    axes = np.meshgrid(*map(np.fft.fftfreq, grid.shape, grid.distances), indexing="ij")
    return np.sqrt(sum(k**2 for k in axes))


def nonparametric_modes(grid, x, priors=SPECTRUM):
    k = wave_numbers(grid)
    _, first, bins, modes = np.unique(k.round(10), True, True, True)
    logs = np.append(0, np.log(k.flat[first][1:] / k.flat[first][1]))
    flexibility, asperity = (lognormal(priors[n], x[n]) for n in ("flexibility", "asperity"))
    tau, y = [0, 0], 0
    for delta, (rough, smooth) in zip(np.diff(logs)[1:], x["spectrum"].T):
        before, y = y, y + flexibility * np.sqrt(delta) * smooth
        u = flexibility * np.sqrt(delta * (delta**2 / 12 + asperity)) * rough
        tau.append(tau[-1] + delta * (y + before) / 2 + u)
    slope = priors["loglogavgslope"][0] + priors["loglogavgslope"][1] * x["loglogavgslope"]
    power = np.exp(tau - tau[-1] * logs / logs[-1] + slope * logs)
    scale = grid.total_volume * lognormal(priors["fluctuations"], x["fluctuations"])
    return scale * np.sqrt(power / (modes * power)[1:].sum())[bins].reshape(k.shape)


def matern_modes(grid, x):
    scale, cutoff = (lognormal(MATERN[name], x[name]) for name in ("scale", "cutoff"))
    exponent = (-3.0 + 0.5 * x["loglogslope"]) / 4
    return np.sqrt(grid.total_volume) * scale * (1 + (wave_numbers(grid) / cutoff) ** 2) ** exponent


def normalised(modes, grid, z):
    return np.where(wave_numbers(grid) == 0, grid.total_volume, modes / z)


def hartley(values, grid, axes=None):
    spectrum = np.fft.fftn(values, axes=axes)
    return (spectrum.real + spectrum.imag) / grid.total_volume


def draws(op, count):
    return [op.apply_to_random_sample() for _ in range(count)]


@given(st.lists(st.integers(4, 7), min_size=1, max_size=3), st.sampled_from([0.1, 0.7, 30.0]))
def test_one_space_follows_the_formula(shape, distance):
    grid = ift.RGSpace(shape, distance)
    field = ift.SimpleCorrelatedField(grid, 1.5, (3.0, 0.5), **SPECTRUM)
    with ift.random.Context(1):
        latent = ift.from_random(field.domain)
    x = latent.asnumpy()
    z = lognormal((3.0, 0.5), x["zeromode"])
    modes = z * normalised(nonparametric_modes(grid, x), grid, z)
    assert_allclose(field(latent).asnumpy(), 1.5 + hartley(modes * x["xi"], grid), atol=1e-11)
    on_modes = ift.PowerDistributor(grid.get_default_codomain()) @ field.power_spectrum
    assert_allclose(on_modes.force(latent).asnumpy(), modes**2, rtol=1e-10)


def test_product_follows_the_formula(device_id):
    line, image = ift.RGSpace(7, 0.3), ift.RGSpace((4, 5), (0.5, 0.2))
    maker = ift.CorrelatedFieldMaker("")
    maker.add_fluctuations_matern(image, **MATERN)
    maker.add_fluctuations(line, **SPECTRUM, index=0)
    maker.set_amplitude_total_offset(-1.0, 0.4)
    field = maker.finalize()
    latent = ift.from_random(field.domain, device_id=device_id)
    x = latent.asnumpy()
    modes = 0.4 * np.multiply.outer(
        normalised(nonparametric_modes(line, x), line, 0.4),
        normalised(matern_modes(image, x), image, 0.4),
    )
    wanted = hartley(hartley(modes * x["xi"], line, [0]), image, [1, 2]) - 1
    assert_allclose(field(latent).asnumpy(), wanted, atol=1e-11)


def test_each_copy_is_the_single_field_of_its_model():
    grid, spectra, offsets = ift.RGSpace(8), [1, 0, 1], [0, 0, 1]
    maker = ift.CorrelatedFieldMaker("", 3)
    maker.add_fluctuations(grid, **SPECTRUM, dofdex=spectra)
    maker.set_amplitude_total_offset(2.0, (1.0, 0.5), offsets)
    field, single = maker.finalize(), ift.SimpleCorrelatedField(grid, 2.0, (1.0, 0.5), **SPECTRUM)
    latent = ift.from_random(field.domain)
    for copy, values in enumerate(field(latent).asnumpy()):
        rows = {"xi": copy, "zeromode": offsets[copy]}
        own = {key: x[rows.get(key, spectra[copy])] for key, x in latent.asnumpy().items()}
        assert_allclose(values, single(ift.makeField(single.domain, own)).asnumpy(), atol=1e-12)


def test_predicted_fluctuations_are_those_of_prior_samples():
    maker = ift.CorrelatedFieldMaker("")
    maker.add_fluctuations(ift.RGSpace(16, 3.0), (2.0, SHARP), (0.5, 0.1), None, (-1, 0.2), "a")
    maker.add_fluctuations(ift.RGSpace((4, 4), 0.1), (0.5, SHARP), None, None, (-1, 0.2), "b")
    maker.set_amplitude_total_offset(0.0, (0.8, SHARP))
    samples = draws(maker.finalize(), 400)
    pairs = [(maker.azm, maker.offset_amplitude_realized(samples))]
    pairs.append((maker.total_fluctuation, maker.total_fluctuation_realized(samples)))
    for i in (0, 1):
        pairs.append((maker.slice_fluctuation(i), maker.slice_fluctuation_realized(samples, i)))
        pairs.append((maker.average_fluctuation(i), maker.average_fluctuation_realized(samples, i)))
    for predicted, realized in pairs:
        assert_allclose(predicted.apply_to_random_sample().asnumpy(), realized, rtol=0.1)
    gain = np.sqrt((1 + (2 / 0.8) ** 2) * (1 + (0.5 / 0.8) ** 2))
    assert_allclose(maker.moment_slice_to_average(3.0, 2), 3 / gain, rtol=1e-6)


def test_fluctuations_on_the_sphere_are_the_standard_deviation():
    field = ift.SimpleCorrelatedField(ift.GLSpace(6), 0.0, None, (2.0, SHARP), None, None, (-1, 0))
    realized = ift.CorrelatedFieldMaker.total_fluctuation_realized(draws(field, 100))
    assert_allclose(realized, 2.0, rtol=0.05)


def test_a_number_is_the_spread_of_the_offset_alone():
    field = ift.SimpleCorrelatedField(ift.RGSpace(8, 3.0), 5.0, 0.1, **SPECTRUM)
    without = ift.SimpleCorrelatedField(ift.RGSpace(8, 3.0), 0.0, None, **SPECTRUM)
    latent = ift.from_random(field.domain)
    difference = (field(latent) - without(latent)).asnumpy()
    assert_allclose(difference, 5 + 0.1 * latent["xi"].asnumpy()[0])


@pytest.mark.parametrize("model", [product, three_copies])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_statistics_match_the_incumbent(incumbent, model):
    def statistics(library):
        maker = filled_maker(library, model)
        with library.random.Context(3):
            samples = draws(maker.finalize(), 3)
            numbers = [maker.moment_slice_to_average(2.0, 4)]
        numbers += [maker.offset_amplitude_realized(samples)]
        numbers += [maker.total_fluctuation_realized(samples)]
        numbers += [maker.slice_fluctuation_realized(samples, 1)]
        return np.hstack([*numbers, maker.average_fluctuation_realized(samples, 0)])

    assert_allclose(statistics(ift), statistics(incumbent), rtol=1e-10)


@pytest.mark.parametrize(
    ("shape", "padding", "extended"),
    [((10,), 0.1, (12,)), ((100,), 0.2, (120,)), ((7, 6), (0, 0.5), (7, 9)), ((4, 7), 1, (8, 15))],
)
def test_padding_cuts_a_larger_field(shape, padding, extended):
    grid = ift.RGSpace(shape, 0.3)
    field = ift.SimpleCorrelatedField(grid, 1.0, (1, 1), **SPECTRUM, padding=padding)
    whole = ift.SimpleCorrelatedField(ift.RGSpace(extended, 0.3), 1.0, (1, 1), **SPECTRUM)
    assert field.domain is whole.domain and field.target[0] == grid
    latent = ift.from_random(field.domain)
    assert_allclose(field(latent).asnumpy(), whole(latent).asnumpy()[tuple(map(slice, shape))])


@pytest.mark.parametrize("slope", [-200.0, 60.0])
def test_steep_spectra_stay_normalised_in_single_precision(slope):
    priors = {**SPECTRUM, "loglogavgslope": (slope, 0.1)}
    field = ift.SimpleCorrelatedField(ift.RGSpace(512), 0.0, (1, 1), **priors)
    latent = ift.from_random(field.domain)
    double, single = (field(ift.Linearization.make_var(latent.astype(t))) for t in "df")
    assert single.val.dtype == np.float32
    assert_allclose(single.val.asnumpy(), double.val.asnumpy(), atol=2e-3)
    gradients = [lin.jac.adjoint_times(lin.val) for lin in (double, single)]
    assert (gradients[1].astype(float) - gradients[0]).norm() < 1e-3 * gradients[0].norm()


def test_complex_excitations_give_two_fields_with_one_spectrum():
    field = ift.SimpleCorrelatedField(ift.RGSpace(8), None, (1, 1), **SPECTRUM)
    kinds = {key: complex if key == "xi" else float for key in field.domain}
    latent = ift.from_random(field.domain, dtype=kinds)
    imaginary = ift.MultiField.from_dict({**latent.to_dict(), "xi": latent["xi"].imag})
    assert_allclose(field(latent).imag.asnumpy(), field(imaginary).asnumpy(), atol=1e-12)
    jacobian = field(ift.Linearization.make_var(latent)).jac
    u, v = ift.from_random(field.domain, dtype=kinds), ift.from_random(field.target, dtype=complex)
    assert jacobian.adjoint_times(v).dtype == latent.dtype
    assert_allclose(v.s_vdot(jacobian(u)).real, jacobian.adjoint_times(v).s_vdot(u).real)


def test_spaces_with_one_prefix_share_their_hyperparameters():
    maker = ift.CorrelatedFieldMaker("")
    maker.add_fluctuations(ift.RGSpace(6), **SPECTRUM)
    maker.add_fluctuations(ift.RGSpace(6), **SPECTRUM)
    maker.set_amplitude_total_offset(0.0, (1, 0.2))
    field = maker.finalize()
    assert len(field.domain) == 7
    ift.check_operator(field, ift.from_random(field.domain), ntries=2)


@pytest.mark.parametrize("spread", [(1.0, 0.3), 0.5, None])
def test_a_subclass_can_replace_the_normalised_amplitudes(spread):
    class Doubled(ift.CorrelatedFieldMaker):
        def get_normalized_amplitudes(self):
            return tuple(2 * a for a in super().get_normalized_amplitudes())

    fields = []
    for maker in Doubled("", 2), ift.CorrelatedFieldMaker("", 2):
        maker.add_fluctuations(ift.RGSpace(6, 0.3), **SPECTRUM)
        maker.set_amplitude_total_offset(0.0, spread)
        fields.append(maker.finalize())
    latent = ift.from_random(fields[0].domain)
    assert_allclose(fields[0](latent).asnumpy(), 2 * fields[1](latent).asnumpy())


def test_a_field_and_its_jacobian_survive_pickling():
    field = filled_maker(ift, three_copies).finalize()
    latent = ift.from_random(field.domain)
    for op in field, field(ift.Linearization.make_var(latent)).jac:
        assert_allclose(pickle.loads(pickle.dumps(op))(latent).asnumpy(), op(latent).asnumpy())


def test_a_summary_of_samples_has_the_hyperparameters_in_their_units():
    field = ift.SimpleCorrelatedField(ift.RGSpace(8), 0.0, (3.0, 0.5), **SPECTRUM)
    table = ift.SampleList([ift.full(field.domain, 0.5)] * 2).summary(field)
    assert sorted(table) == sorted([*SPECTRUM, "zeromode"])
    assert_allclose(table["loglogavgslope"].mean, -2.75)
    assert_allclose(table["zeromode"].mean, lognormal((3.0, 0.5), 0.5))


def test_the_prior_summary_is_logged(caplog, monkeypatch):
    maker = ift.CorrelatedFieldMaker("")
    maker.add_fluctuations(ift.RGSpace(8), (2.5, SHARP), None, None, (-2, 1))
    maker.set_amplitude_total_offset(0.0, 0.25)
    monkeypatch.setattr(ift.logger, "handlers", [caplog.handler])
    with caplog.at_level(logging.INFO, ift.logger.name):
        maker.statistics_summary(3)
    assert "offset: 0.25, fixed" in caplog.text and "total fluctuation: 2.5 ±" in caplog.text


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"fluctuations": (-1, 1)}, ValueError, "fluctuations must be positive"),
        ({"fluctuations": None}, TypeError, "fluctuations must be a pair"),
        ({"flexibility": (1, 0)}, ValueError, "flexibility must be positive"),
        ({"flexibility": None}, ValueError, "asperity must be None"),
        ({"asperity": (1, 2, 3)}, ValueError, "asperity must be a pair.*3 entries"),
        ({"asperity": ("1", 2)}, TypeError, "asperity.*real numbers"),
        ({"asperity": ([1, 2], 2)}, ValueError, "asperity.*of numbers"),
        ({"loglogavgslope": (np.nan, 1)}, ValueError, "loglogavgslope.*finite"),
        ({"loglogavgslope": (1, -1)}, ValueError, "loglogavgslope must not be negative"),
        ({"offset_std": (0, 1)}, ValueError, "offset_std must be positive"),
        ({"offset_std": -1.0}, ValueError, "offset_std must be non-negative"),
        ({"offset_mean": np.inf}, ValueError, "offset_mean must be finite"),
        ({"offset_mean": ift.full(ift.RGSpace(3), 1.0)}, ValueError, "offset_mean"),
        ({"target": ift.RGSpace(3)}, ValueError, "at least 3 distinct"),
        ({"target": ift.RGSpace(8, harmonic=True)}, ValueError, "position space"),
        ({"target": ift.UnstructuredDomain(8)}, ValueError, "single structured space"),
        ({"harmonic_partner": ift.RGSpace(9, harmonic=True)}, ValueError, "codomain"),
        ({"padding": -0.1}, ValueError, "padding must be non-negative"),
        ({"padding": (1, 1)}, ValueError, "padding must be one fraction"),
        ({"padding": 1, "target": ift.HPSpace(2)}, ValueError, "padding must be 0"),
    ],
)
def test_bad_arguments_are_named(change, error, words):
    good = {"target": ift.RGSpace(8), "offset_mean": 0.0, "offset_std": (1, 1), **SPECTRUM}
    with pytest.raises(error, match=words):
        ift.SimpleCorrelatedField(**good | change)


def test_a_misused_maker_says_what_is_wrong_and_keeps_its_state():
    maker = ift.CorrelatedFieldMaker("", 2)
    with pytest.raises(ValueError, match="add_fluctuations first"):
        maker.finalize()
    for dofdex, words in ([0], "2 entries"), ([-1, 0], "from 0 on"):
        with pytest.raises(ValueError, match=words):
            maker.add_fluctuations(ift.RGSpace(8), **SPECTRUM, dofdex=dofdex)
    maker.add_fluctuations(ift.RGSpace(8), **SPECTRUM)
    with pytest.raises(ValueError, match="set_amplitude_total_offset first"):
        maker.finalize()
    with pytest.raises(ValueError, match="prefix must differ"):
        maker.add_fluctuations(ift.RGSpace(6), **SPECTRUM)
    maker.add_fluctuations(ift.RGSpace(6), **POWER_LAW, prefix="b")
    maker.set_amplitude_total_offset(0.0, None)
    with pytest.raises(ValueError, match="offset_std must be positive"):
        maker.finalize()
    with pytest.raises(ValueError, match="space must be from 0 to 1"):
        maker.slice_fluctuation(2)
    maker.set_amplitude_total_offset(0.0, 1.0)
    with pytest.raises(NotImplementedError, match="get_normalized_amplitudes"):
        maker.amplitude(0)
    assert maker.finalize().target.shape == (2, 8, 6)


@pytest.mark.parametrize("shape", [(256, 256), (257, 256), (255, 259), (2, 40_000)])
@pytest.mark.parametrize("copies", [0, 2])
def test_a_large_image_looks_up_one_quadrant_of_its_bins(shape, copies, monkeypatch):
    from nifty_cl.models.correlated import synthesis

    def model():
        maker = ift.CorrelatedFieldMaker("", copies)
        maker.add_fluctuations(ift.RGSpace(shape, 1.0), (1, 0.5), (1, 0.5), None, (-3, 0.5))
        maker.set_amplitude_total_offset(0.0, (1, 0.1))
        return maker.finalize()

    sizes, index_map = [], synthesis.IndexMap
    monkeypatch.setattr(synthesis, "IndexMap", lambda i, n: sizes.append(i.size) or index_map(i, n))
    mirrored = model()
    monkeypatch.setattr(synthesis, "_SMALLEST_MIRRORED", np.inf)
    whole = model()
    assert sizes == [(shape[0] // 2 + 1) * (shape[1] // 2 + 1), shape[0] * shape[1]]
    x, v = (ift.from_random(whole.domain) for _ in range(2))
    wanted = whole(ift.Linearization.make_var(x))
    for op in (mirrored, ift.compile(mirrored))[: 1 + (shape[0] % 2 and not copies)]:
        found = op(ift.Linearization.make_var(x))
        for own, other in (
            (found.val, wanted.val),
            (found.jac(v), wanted.jac(v)),
            (found.jac.adjoint(wanted.val), wanted.jac.adjoint(wanted.val)),
        ):
            assert (own - other).norm() <= 1e-12 * other.norm()
