import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nifty_cl as ift
from nifty_cl import utilities as u
from nifty_cl.compat import internals

SPACE = ift.RGSpace(2)


@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.data())
def test_slices_cover_an_array_once(shape, data):
    axes = data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))
    visits = np.zeros(shape)
    for index in u.get_slice_list(shape, axes):
        assert visits[index].shape == tuple(shape[axis] for axis in sorted(axes))
        visits[index] += 1
    assert (visits == 1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("index", [[0, 2, 2, 0], [2, 0]])
def test_special_add_at_is_add_at(device_id, rng, dtype, index):
    a, b = (rng.normal(size=(2, n, 2)).astype(dtype) for n in (3, len(index)))
    expected = a.copy()
    np.add.at(expected, (slice(None), index), b)
    target, *rest = (ift.AnyArray(np.array(x)).at(device_id) for x in (a, index, b))
    assert u.special_add_at(target, 1, *rest) is target
    np.testing.assert_allclose(target.asnumpy(), expected, rtol=1e-5)
    np.testing.assert_allclose(u.special_add_at(a, -2, np.array(index), b), expected, rtol=1e-5)


def test_folds_work_on_operators():
    terms = [ift.ScalingOperator(SPACE, factor) for factor in (2.0, 3.0)]
    results = u.my_sum(terms), u.my_lincomb(terms, [1, 4]), u.my_lincomb_simple(terms, [1, 4])
    assert [op(ift.full(SPACE, 1.0)).s_mean() for op in results] == [5, 14, 14]
    assert u.my_product(iter([2, 3, 7])) == 42


def test_small_helpers():
    assert u.safe_cast(int, 2.0) == 2 and u.indent("a\n\nb\n") == "  a\n\n  b"
    assert [u.strtobool(word) for word in ("Yes", "OFF", "1")] == [True, False, True]
    assert isinstance(copy.deepcopy(u.Nop()).anything(1, b=2).more(), u.Nop)
    u.check_dtype_or_none({"a": complex, "b": None}, ift.makeDomain({"a": SPACE, "b": SPACE}))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ift.myassert(0), AssertionError, "must be true, got 0"),
        (lambda: u.safe_cast(int, 2.5), ValueError, "2.5 became 2"),
        (lambda: u.strtobool("ja"), ValueError, "got 'ja'"),
        (lambda: u.my_sum([]), TypeError, "at least one"),
        (lambda: u.check_object_identity([], []), ValueError, "same object"),
        (lambda: u.check_dtype_or_none(int), TypeError, "floating"),
        (lambda: u.check_dtype_or_none({}, ift.makeDomain({"a": SPACE})), KeyError, "lacks"),
        (lambda: list(u.get_slice_list((2,), (3,))), ValueError, "axes"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_array_helpers_agree_with_numpy(device_id, rng):
    values = rng.normal(size=(3, 4))
    x = ift.AnyArray(values).at(device_id)
    for axes in (None, (1,)):
        spectrum = np.fft.fftn(values, axes=axes)
        np.testing.assert_allclose(internals.fftn(values, axes), spectrum)
        np.testing.assert_allclose(internals.ifftn(internals.fftn(x, axes), axes).asnumpy(), values)
        hartley = internals.hartley(x, axes).asnumpy()
        np.testing.assert_allclose(hartley, spectrum.real + spectrum.imag)
    assert internals.vdot(x * 1j, x) == pytest.approx(-1j * np.sum(values**2))
    assert (internals.mul_conj2(1j, 2 + 1j), internals.div_conj2(5j, 2 + 1j)) == (1 + 2j, -1 + 2j)


def test_taper_and_samples_match_the_incumbent(incumbent):
    arguments = np.arange(1.5, 6, 0.5), 2.0, 3.0, 5.0, 0.1, np.tanh
    expected = incumbent.library.los_response.apply_erf(np.ones(9), *arguments)
    np.testing.assert_allclose(internals.apply_erf(np.ones(9), *arguments), expected)

    def samples(lib, draw):
        data = lib.full(lib.RGSpace(2), 1.0)
        controller = lib.GradientNormController(iteration_limit=3)
        likelihood = lib.GaussianEnergy(data) @ lib.ScalingOperator(data.domain, 1.0).exp()
        hamiltonian = lib.StandardHamiltonian(likelihood, controller, float)
        with lib.random.Context(3):
            return [s.asnumpy() for s in draw(data, hamiltonian, None, 2, True).iterator()]

    expected = samples(incumbent, incumbent.minimization.kl_energies.draw_samples)
    np.testing.assert_allclose(samples(ift, internals.draw_samples), expected)


def test_a_constant_energy_shifts_a_likelihood():
    likelihood = ift.GaussianEnergy(ift.full(SPACE, 1.0)).ducktape("a")
    shifted = likelihood + internals.ConstantLikelihoodEnergyOperator(2.0)
    x = ift.full(likelihood.domain, 3.0)
    result = shifted(ift.Linearization.make_var(x, want_metric=True))
    assert result.val.asnumpy() == 6
    ift.extra.assert_equal(result.metric(x), x)


def test_only_keys_constant_in_every_term_stay_constant():
    both = ift.full({"a": SPACE, "b": SPACE}, 3.0)
    collector = internals.ConstCollector()
    collector.add(both, both.domain)
    collector.mult(both.extract_by_keys("a"), both.domain)
    ift.extra.assert_equal(collector.constfield, ift.full({"a": SPACE}, 9.0))


def test_traversal_gives_each_part_its_input():
    op = ift.ScalingOperator(SPACE, 2.0).exp()
    tree = internals.operator_tree_traverse(lambda part, x: x.s_mean(), op, ift.full(SPACE, 1.0))
    assert [leaf["result"] for leaf in tree["leaves"]] == [2, 1]


def test_the_copy_guard_is_scoped():
    with ift.config.override(simulated_devices=1):
        with internals.assert_no_device_copies(), pytest.raises(RuntimeError):
            ift.full(SPACE, 1.0).at(0)
        assert ift.full(SPACE, 1.0).at(0).device_id == 0
