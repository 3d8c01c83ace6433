"""Chains, factors, sums and names of likelihoods, and the Hamiltonian."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift

DATA = ift.UnstructuredDomain(2)


def field(*values, lib=ift):
    return lib.makeField(lib.UnstructuredDomain(2), np.array(values))


def gaussian(lib=ift, data=(1.0, 2.0)):
    weight = lib.makeOp(field(4.0, 9.0, lib=lib), sampling_dtype=type(data[0]))
    return lib.GaussianEnergy(field(*data, lib=lib), weight)


def poisson(lib=ift):
    return lib.PoissonianEnergy(field(1, 3, lib=lib))


def named(energy, name):
    energy.name = name
    return energy


def linearized(energy, x, lib=ift):
    return energy(lib.Linearization.make_var(x, True))


def flat(x):
    values = x.asnumpy()
    return np.concatenate(list(values.values())) if isinstance(values, dict) else values


def variables(lib):
    return (lib.Variable(lib.UnstructuredDomain(2), key) for key in "ab")


def two_keys(lib=ift):
    a, b = variables(lib)
    return named(poisson(lib) @ (a + b).exp(), "z") + named(gaussian(lib) @ (a * b), "y")


def variable_noise(lib):
    a, b = variables(lib)
    energy = lib.VariableCovarianceGaussianEnergy(a.target, "r", "w", float)
    return energy @ (a.ducktape_left("r") + b.exp().ducktape_left("w"))


MODELS = {
    "gaussian": gaussian,
    "poisson": poisson,
    "merged": lambda lib: gaussian(lib) + gaussian(lib),
    "mixed": lambda lib: poisson(lib) + gaussian(lib),
    "twelve": lambda lib: sum([poisson(lib)] * 11, gaussian(lib)),
    "numbers": lambda lib: lib.GaussianEnergy(field(1.0, 0.0, lib=lib)) + poisson(lib),
    "absorbed": lambda lib: MODELS["numbers"](lib) + gaussian(lib),
    "alternating": lambda lib: sum(map(poisson(lib).ducktape, "aba"), poisson(lib).ducktape("b")),
    "block": lambda lib: 3 * MODELS["alternating"](lib) + poisson(lib).ducktape("b"),
    "named": two_keys,
    "nested": lambda lib: 3 * two_keys(lib) + gaussian(lib).ducktape("b"),
    "complex": lambda lib: gaussian(lib, (1j, 2 + 1j)).ducktape("a") + poisson(lib).ducktape("b"),
    "variable_noise": variable_noise,
}


@pytest.mark.parametrize("name", MODELS)
def test_seeded_samples_are_the_incumbents(name, incumbent):
    def outcome(lib):
        energy = MODELS[name](lib)
        x = lib.full(energy.domain, 0.5)
        dtype = {"a": complex, "b": float} if name == "complex" else float
        if name == "complex":
            x = lib.MultiField.from_dict({"a": x["a"] + 1j, "b": x["b"]})
        controller = lib.GradientNormController(iteration_limit=3)
        posterior = linearized(lib.StandardHamiltonian(energy, controller, dtype), x, lib)
        plain = linearized(lib.StandardHamiltonian(energy, None, dtype), x, lib)
        image = energy.get_transformation()[1](x)
        with lib.random.Context(3):
            fields = [
                linearized(energy, x, lib).metric.draw_sample(),
                posterior.metric.draw_sample(from_inverse=True),
                plain.metric.draw_sample(),
                energy.get_metric_at(x).draw_sample(),
            ]
        keys = list(image.keys()) if isinstance(image, lib.MultiField) else []
        return keys, [*map(flat, [*fields, image, posterior.val, posterior.gradient])]

    (keys, ours), (their_keys, theirs) = outcome(ift), outcome(incumbent)
    assert keys == their_keys
    for found, wanted in zip(ours, theirs):
        assert_allclose(found, wanted, rtol=1e-10)


def test_a_likelihood_stays_one_and_keeps_its_name():
    a, b = variables(ift)
    energy = named(gaussian() @ (a * b), "radio")
    fixed = ift.MultiField.from_dict({"a": field(1.0, 2.0)})
    for derived in [
        2 * energy,
        energy / 2,
        ift.ScalingOperator(energy.target, 2.0) @ energy,
        named(poisson(), "radio").ducktape("a"),
        energy.partial_insert(b.exp().ducktape_left("a")),
        energy.simplify_for_constant_input(fixed)[1],
        pickle.loads(pickle.dumps(energy)),
        sum([energy]),
    ]:
        assert ift.is_likelihood_energy(derived) and derived.name == "radio"
        assert derived.data_domain == ift.makeDomain(DATA)
    for other in -energy, energy - energy, energy.exp(), ift.StandardHamiltonian(energy), fixed, 1:
        assert not ift.is_likelihood_energy(other)


def test_a_factor_scales_value_and_metric_but_not_the_residual(device_id):
    x, energy = field(0.0, 1.0).at(device_id), 2 * (2 * gaussian())
    result = linearized(energy, x)
    assert_allclose(result.val.asnumpy(), 26)
    for metric in result.metric, energy.get_metric_at(x):
        assert_allclose(metric(0 * x + 1).asnumpy(), [16, 36])
    assert_allclose(energy.normalized_residual(x).asnumpy(), [-2, -3])


def test_a_sum_labels_its_terms():
    energy = 2 * two_keys() + gaussian().ducktape("c")
    x = ift.full(energy.domain, 0.0)
    residual = energy.normalized_residual(x)
    assert residual.keys() == ("Likelihood 0: y", "Likelihood 0: z", "Likelihood 1")
    assert residual.domain is energy.data_domain is energy.get_transformation()[1].target
    assert_allclose(flat(residual), [-2, -6, 0, -2, -2, -6])
    with pytest.raises(ValueError, match="'y' twice"):
        two_keys() + named(gaussian().ducktape("a"), "y")
    with pytest.raises(RuntimeError, match="name its terms"):
        energy.name = "all"


def test_a_sum_of_2000_terms():
    energy, x = sum([poisson()] * 2000), field(1.0, 1.0)
    result = linearized(energy, x)
    assert_allclose(result.val.asnumpy(), 4000)
    assert_allclose(result.gradient.asnumpy(), [0, -4000])
    assert_allclose(result.metric(x).asnumpy(), 2000)
    assert len(energy.get_transformation()[1](x).keys()) == 2000


def test_mock_data_of_sums_and_factors():
    energy = two_keys()
    with ift.random.Context(5):
        data = energy.draw_data(ift.full(energy.domain, 1.0)).asnumpy()
    rng = np.random.default_rng(5)
    assert data["z"].tolist() == rng.poisson(np.e**2, 2).tolist()
    assert_allclose(data["y"], 1 + rng.normal(size=2) / [2, 3])
    with ift.random.Context(5):
        data = (4 * gaussian()).draw_data(field(0.0, 0.0)).asnumpy()
    assert_allclose(data, np.random.default_rng(5).normal(size=2) / [4, 6])
    with pytest.raises(NotImplementedError, match="2.0 times a PoissonianEnergy"):
        (2 * poisson()).draw_data(field(1.0, 1.0))
    with pytest.raises(ValueError, match=r"expected counts .* -1.0 at index \(1,\)"):
        poisson().draw_data(field(1.0, -1.0))


def test_fingerprints_tell_data_and_noise_apart(device_id):
    def fingerprint(energy):
        return tuple(array.tobytes() for array in energy.fingerprint_arrays())

    a, _ = variables(ift)
    weight, other = (ift.makeOp(field(4.0, w).at(device_id)) for w in (9.0, 8.0))
    moved = ift.GaussianEnergy(field(1, 2).at(device_id), weight)
    assert fingerprint(moved @ a) == fingerprint(gaussian())
    different = [
        gaussian(),
        gaussian(data=(1.0, 3.0)),
        ift.GaussianEnergy(field(1, 2), other),
        2 * gaussian(),
        two_keys(),
        ift.StudentTEnergy(DATA, 3) @ (a - field(1, 2)),
        ift.StudentTEnergy(DATA, 3) @ (a - field(1, 3)),
        ift.StudentTEnergy(DATA, 4) @ (a - field(1, 3)),
    ]
    assert len({*map(fingerprint, different)}) == len(different)


class Doubled(ift.LikelihoodEnergyOperator):
    def __init__(self):
        self._domain = ift.makeDomain(DATA)
        self._op = ift.ScalingOperator(DATA, 2.0)
        super().__init__(ift.Adder(field(1.0, 1.0), neg=True), lambda x: self._op)

    def apply(self, x):
        energy = 2 * ((x - 1) ** 2).sum()
        return energy.add_metric(self.get_metric_at(x.val)) if x.want_metric else energy

    def get_transformation(self):
        return float, self._op


def test_a_users_likelihood_combines_like_any_other():
    energy = (Doubled() + gaussian()).ducktape("a")
    x = ift.full(energy.domain, 2.0)
    assert_allclose(flat(linearized(energy, x).metric(x)), [16, 26])
    assert_allclose(flat(energy.normalized_residual(x)), [2, 2, 2, 0])
    with pytest.raises(NotImplementedError, match="Doubled knows no distribution"):
        energy.draw_data(x)


def test_a_likelihood_without_residuals_stays_out_of_reports():
    silent, x = Doubled(), field(1.0, 2.0)
    ift.LikelihoodEnergyOperator.__init__(silent, None, None)
    assert silent.data_domain is None
    for energy, keys in (silent, []), (silent + poisson(), ["Likelihood 1"]):
        _, values = ift.extra.minisanity(energy, ift.SampleList([x, x]), False, True)
        assert list(values["redchisq"]["data_residuals"]) == keys


def test_the_hamiltonian_samples_the_posterior_covariance(device_id):
    pixels = ift.UnstructuredDomain(20000)
    energy = ift.PoissonianEnergy(ift.full(pixels, 2)) @ (3 * ift.Variable(pixels, "a"))
    hamiltonian = ift.StandardHamiltonian(energy, ift.GradientNormController(iteration_limit=2))
    result = linearized(hamiltonian, ift.full(energy.domain, 1.0, device_id))
    assert_allclose(result.val.asnumpy(), 20000 * (3.5 - 2 * np.log(3)))
    sample = result.metric.draw_sample(from_inverse=True, device_id=device_id)
    assert_allclose(sample["a"].s_var(), 1 / 4, rtol=0.04)


def test_fixed_keys_leave_the_prior():
    hamiltonian = ift.StandardHamiltonian(two_keys(), prior_sampling_dtype={"a": float, "b": float})
    x = ift.full(hamiltonian.domain, 1.0)
    _, reduced = hamiltonian.simplify_for_constant_input(x.extract_by_keys(["a"]))
    assert isinstance(reduced, ift.StandardHamiltonian)
    assert_allclose(reduced.force(x).asnumpy(), hamiltonian(x).asnumpy() - 1)


def test_an_average_has_one_metric_by_both_routes():
    shift, x = field(0.5, 1.0), field(1.0, 2.0)
    energy = ift.AveragedEnergy(poisson(), iter([shift, -shift]))
    result, wanted = linearized(energy, x), [4 / 3, 4 / 3]
    assert_allclose(result.val.asnumpy(), 3 - (np.log(0.75) + 3 * np.log(3)) / 2)
    assert_allclose(result.metric(x).asnumpy(), wanted)
    jac = linearized(energy.get_transformation()[1], x).jac
    assert_allclose(jac.adjoint(jac(x)).asnumpy(), wanted)
