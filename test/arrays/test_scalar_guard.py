import sys

import numpy as np
import pytest
from array_expressions import operands, run

import nifty_cl as ift
from nifty_cl.base import config

LINE = ift.RGSpace(12)


@pytest.fixture
def guard(device):
    with config.override(fail_on_scalar_read=True):
        yield


@pytest.mark.parametrize(
    ("text", "culprit"),
    [
        *((f"{read}(a.sum())", "It") for read in ("float", "int", "complex", "bool", "str")),
        ("a[0, 0].item()", "It"),
        ("a[0, 0].asnumpy()", "It"),
        ("1 if a.max() > 0 else 0", "It"),
        ("a.vdot(a)", "It"),
        ("a.norm()", "It"),
        ("np.allclose(a, a)", "It"),
        ("np.roll(a, a.argmax())", "It"),
        ("a[a > 0]", "A boolean mask"),
        ("a[a > 0] = 1; a", "A boolean mask"),
        ("a.nonzero()", "np.nonzero"),
        ("np.where(a > 0)", "np.where"),
        ("np.bincount(v.argsort())", "np.bincount"),
        ("np.repeat(v, v.argsort())", "np.repeat"),
    ],
)
def test_each_wait_is_refused_on_a_device_only(text, culprit, guard):
    run(text, operands(-1))
    names = operands(0)
    refusal = pytest.raises(RuntimeError, match=f"fail_on_scalar_read.* {culprit} makes the host")
    with ift.track_transfers() as log, refusal:
        run(text, names)
    assert len(log) == 0


def test_the_remedies_and_copies_pass(guard):
    field = ift.makeField(LINE, np.arange(12.0)).at(0)
    x = field.val
    assert np.where(x > 9, x / x.max(), 0)[x.argsort()].asnumpy()[-1] == 1
    assert float(field.vdot(field).at(-1, check_fail=False).val) == 506
    with config.override(fail_on_scalar_read=False):
        assert field.s_sum() == 66
    for read in (field.s_sum, field.norm, ift.MultiField.from_dict({"a": field}).s_sum):
        with pytest.raises(RuntimeError, match="fail_on_scalar_read"):
            read()


class Waiting(ift.Operator):
    def __init__(self):
        self._domain = self._target = ift.makeDomain(LINE)

    def apply(self, x):
        self.line = sys._getframe().f_lineno + 1
        return x if float((x.val if x.jac else x).val.max()) < 1e3 else 0 * x


class Recorded(ift.EndomorphicOperator):
    recordable = True
    _domain, _capability = ift.makeDomain(LINE), 3

    def apply(self, x, mode):
        return ift.makeField(LINE, x.val + 0 * np.nanmax(x.val))


def likelihood(response):
    return ift.GaussianEnergy(ift.full(LINE, 1.0)) @ response @ ift.Variable(LINE, "a").exp()


def solvers():
    steps = ift.GradientNormController(iteration_limit=2)
    return {"kl_minimizer": ift.NewtonCG(steps), "sampling_iteration_controller": steps}


@pytest.mark.parametrize("accelerate", [False, True])
def test_the_librarys_own_reads_pass(accelerate, guard, tmp_path):
    options = {"plot_energy_history": False, "plot_minisanity_history": False, "device_id": 0}
    options |= {"output_directory": tmp_path} | ({} if accelerate else solvers())
    with ift.track_transfers() as log:
        samples = ift.optimize_kl(likelihood(ift.ScalingOperator(LINE, 2.0)), 1, 1, **options)
    assert samples.n_samples == 2 and len(log.syncs) > 5


def test_a_run_names_the_operator_and_does_not_move_it_to_the_host(guard):
    op = Waiting()
    with pytest.raises(RuntimeError, match="fail_on_scalar_read") as caught:
        ift.optimize_kl(likelihood(op), 1, 1, **solvers(), device_id=0)
    assert f"in Waiting, at {__file__}:{op.line}" in str(caught.value)
    assert "np.where(condition, a, b)" in str(caught.value)


def test_a_wait_is_found_before_it_is_compiled_in(guard):
    with pytest.raises(RuntimeError, match="in Recorded, .* np.nanmax makes the host wait"):
        ift.compile(Recorded())(ift.full(LINE, 1.0, device_id=0))
