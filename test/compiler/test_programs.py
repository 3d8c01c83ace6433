"""What the compiler simplifies, and its cache."""

import numpy as np
import pytest

import nifty_cl as ift
from nifty_cl.backends import host_kernels
from nifty_cl.compiler import llvm_source

GRID = ift.RGSpace((32, 20))


def summary(op):
    return ift.compile(op).report().splitlines()[1].strip()


def test_a_mask_around_weights_is_one_kernel(rng):
    mask = ift.MaskOperator(ift.makeField(GRID, rng.random(GRID.shape) < 0.3))
    weights = ift.makeOp(ift.from_random(mask.target))
    assert summary(mask.adjoint @ weights @ mask) == "value: 1 fused kernel"


def test_a_masked_nan_stays_out(rng):
    flags = rng.random(GRID.shape) < 0.3
    mask = ift.MaskOperator(ift.makeField(GRID, flags))
    found = ift.compile(mask.adjoint @ mask.scale(2.0))(
        ift.makeField(GRID, np.where(flags, np.nan, 1))
    )
    np.testing.assert_array_equal(found.asnumpy(), np.where(flags, 0, 2))


def test_a_transform_cancels_its_inverse():
    hartley = ift.HartleyOperator(GRID)
    assert summary(hartley.inverse @ hartley) == "value: 1 fused kernel"


def test_unfolding_a_spectrum_needs_no_pass_of_its_own():
    op = ift.makeOp(ift.from_random(GRID.get_default_codomain())) @ ift.HartleyOperator(GRID)
    assert summary(op) == "value: 1 fused kernel, 1 × Fourier transform (r2c)"


def test_other_numbers_need_no_other_kernels():
    def compiled_value(factor):
        return ift.compile(ift.ScalingOperator(GRID, factor).sqrt())(ift.full(GRID, 2.0))

    compiled_value(3.0)
    before = host_kernels.load.cache_info().misses
    np.testing.assert_array_equal(compiled_value(8.0).asnumpy(), 4)
    assert host_kernels.load.cache_info().misses == before


def test_reports_say_why_nothing_was_compiled():
    assert "compile_min_size" in ift.compile(ift.ScalingOperator(ift.RGSpace(4), 2.0)).report()
    with ift.config.override(compile=False):
        assert "'compile' is off" in ift.compile(ift.ScalingOperator(GRID, 2.0)).report()
    with pytest.raises(TypeError, match="op must be an operator"):
        ift.compile(ift.full(GRID, 1.0))


def test_long_sums_and_chains():
    terms = [ift.ScalingOperator(GRID, 0.01 * k).sin() for k in range(150)]
    chain = ift.ScalingOperator(GRID, 1.0)
    for _ in range(300):
        chain = (0.5 * chain + 1).sqrt()
    x = ift.from_random(GRID, "uniform")
    for op in (sum(terms), chain):
        np.testing.assert_allclose(ift.compile(op)(x).asnumpy(), op(x).asnumpy(), 1e-13)


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:40] + data[:40:-1]])
def test_a_damaged_cache_is_mended(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("NIFTY_CL_CACHE", str(tmp_path))
    load, compilations = host_kernels.load.__wrapped__, []
    real = host_kernels._compiled
    monkeypatch.setattr(host_kernels, "_compiled", lambda s: compilations.append(s) or real(s))
    assert load(llvm_source.LAUNCHER)["kernel"] and load(llvm_source.LAUNCHER)["kernel"]
    assert len(compilations) == 1
    (path,) = tmp_path.iterdir()
    good = path.read_bytes()
    path.write_bytes(damage(good))
    assert load(llvm_source.LAUNCHER)["kernel"]
    assert (len(compilations), path.read_bytes()) == (2, good)


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NIFTY_CL_CACHE", str(tmp_path / "file" / "cache"))
    assert host_kernels.load.__wrapped__(llvm_source.LAUNCHER)["kernel"]
