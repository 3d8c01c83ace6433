"""Code as users wrote it for NIFTy 8 and 9."""

import numpy as np
import pytest
import scipy.ndimage

import nifty_cl as ift

SPACE = ift.RGSpace(8)


def test_val_serves_as_an_ndarray(rng):
    values = rng.normal(size=8)
    val = ift.makeField(SPACE, values).val
    np.testing.assert_array_equal(np.asarray(val), values)
    np.testing.assert_allclose(np.eye(8) @ val, values)
    smooth = scipy.ndimage.gaussian_filter
    np.testing.assert_array_equal(smooth(val, 1), smooth(values, 1))
    buffer = np.zeros(10)
    buffer[1:-1] = val
    buffer[1:-1] += val
    np.testing.assert_array_equal(buffer[1:-1], 2 * values)
    assert f"{val[0]:.3f} {val.max():.3f}" == f"{values[0]:.3f} {values.max():.3f}"


class OldCovariance(ift.EndomorphicOperator):
    def __init__(self, domain):
        self._domain = ift.makeDomain(domain)
        self._capability = self._all_ops

    def apply(self, x, mode):
        self._check_input(x, mode)
        factor = 4.0 if mode in (self.TIMES, self.ADJOINT_TIMES) else 0.25
        return ift.Field(self._tgt(mode), factor * x.val)

    def draw_sample(self, from_inverse=False):
        return ift.full(self._domain, 0.5 if from_inverse else 2.0)


def test_draw_sample_overrides_need_no_device_id(device_id):
    old = OldCovariance(SPACE)
    sandwich = ift.SandwichOperator.make(ift.ScalingOperator(SPACE, 3.0).adjoint, old)
    blocks = ift.BlockDiagonalOperator(ift.makeDomain({"a": SPACE}), {"a": old})
    for op, expected in ((old.inverse, 0.5), (old + old, 4), (sandwich, 6), (blocks, 2)):
        sample = op.draw_sample(device_id=device_id)
        ift.extra.assert_allclose(sample, ift.full(op.domain, float(expected)))
        assert sample.device_id in (device_id, {"a": device_id})


def test_the_sixth_argument_of_optimize_kl_is_the_geovi_minimiser():
    likelihood = ift.GaussianEnergy(ift.full(SPACE, 2.0)) @ ift.Variable(SPACE, "a").exp()
    newton = ift.NewtonCG(ift.GradientNormController(iteration_limit=2))
    start = likelihood, 1, 1, newton, ift.GradientNormController(iteration_limit=5)

    def sample(*arguments, **options):
        with ift.random.Context(1):
            return ift.optimize_kl(*start, *arguments, **options).local_item(0)["a"].asnumpy()

    np.testing.assert_array_equal(sample(newton), sample(nonlinear_sampling_minimizer=newton))
    assert not np.allclose(sample(newton), sample(None))


class Cells(ift.StructuredDomain):
    _needed_for_hash = ["_widths"]
    harmonic, scalar_dvol = False, None

    def __init__(self, widths):
        self._widths = tuple(widths)

    shape = property(lambda self: (len(self._widths),))
    size = property(lambda self: len(self._widths))
    dvol = property(lambda self: np.array(self._widths))


def test_a_users_domain_is_compared_and_integrated():
    assert ift.makeDomain(Cells([1.0, 2.0])) is ift.makeDomain(Cells([1.0, 2.0]))
    assert Cells([1.0, 2.0]) != Cells([1.0, 3.0])
    field = ift.makeField(Cells([1.0, 2.0]), np.array([10.0, 100.0]))
    assert field.s_integrate() == ift.IntegrationOperator(field.domain, 0)(field).asnumpy() == 210


class Parabola(ift.Energy):
    value = property(lambda self: self.gradient.s_vdot(self.gradient) / 2)
    gradient = property(lambda self: self.position - 3.0)


class Flat(ift.IterationController):
    def __init__(self):
        pass

    def start(self, energy):
        return self.check(energy)

    def check(self, energy):
        return self.CONVERGED if energy.gradient_norm < 1e-9 else self.CONTINUE


class Downhill(ift.DescentMinimizer):
    def get_descent_direction(self, energy, old_value=None):
        return -energy.gradient


class Halving(ift.Minimizer):
    def __init__(self, controller):
        self._controller = controller

    def __call__(self, energy, preconditioner=None):
        while (status := self._controller.check(energy)) == self._controller.CONTINUE:
            energy = energy.at(energy.position - energy.gradient / 2)
        return energy, status


@pytest.mark.parametrize("minimizer", [Downhill, Halving, ift.L_BFGS])
def test_users_energies_minimisers_and_controllers_work_together(minimizer):
    energy, status = minimizer(Flat())(Parabola(ift.full(SPACE, 0.0)))
    assert status == Flat.CONVERGED
    np.testing.assert_allclose(energy.position.asnumpy(), 3)


class UnitNoise(ift.LikelihoodEnergyOperator):
    def __init__(self, data):
        self._domain, self._data = data.domain, data

    def apply(self, x):
        misfit = x - self._data
        energy = misfit.vdot(misfit) / 2
        return energy.add_metric(self.get_metric_at(x.val)) if x.want_metric else energy

    def get_transformation(self):
        return np.float64, ift.ScalingOperator(self._domain, 1.0)


def test_optimize_kl_takes_a_users_likelihood_minimiser_and_controller():
    likelihood = UnitNoise(ift.full(SPACE, 2.0)) @ ift.Variable(SPACE, "a")
    samples = ift.optimize_kl(likelihood, 1, 2, Halving(Flat()), Flat())
    np.testing.assert_allclose(samples.average()["a"].asnumpy(), 1)


class Positive(ift.CorrelatedFieldMaker):
    def finalize(self, prior_info=0):
        return super().finalize(prior_info).exp()


def test_a_users_correlated_field_maker():
    def model(kind):
        maker = kind("")
        maker.add_fluctuations(SPACE, (1, 0.1), None, None, (-3, 0.1))
        maker.set_amplitude_total_offset(0.0, (1, 0.1))
        return maker.finalize(0)

    plain = model(ift.CorrelatedFieldMaker)
    x = ift.from_random(plain.domain)
    ift.extra.assert_allclose(model(Positive)(x), plain(x).exp())


@pytest.mark.parametrize("size", [8, 1024], ids=["small", "compiled"])
def test_a_users_pointwise_function(monkeypatch, size):
    cube = (lambda v: v**3, lambda v: (v**3, 3 * v**2))
    monkeypatch.setitem(ift.pointwise.ptw_dict, "cube", cube)
    x = ift.full(ift.RGSpace(size), 2.0)
    energy = ift.GaussianEnergy(0 * x) @ ift.ScalingOperator(x.domain, 1.0).ptw("cube")
    adapter = ift.EnergyAdapter(x, energy, want_metric=True)
    assert adapter.value == 32 * size and x.ptw("cube").s_mean() == 8
    np.testing.assert_allclose(adapter.gradient.asnumpy(), 96)
    np.testing.assert_allclose(adapter.apply_metric(x).asnumpy(), 288)
