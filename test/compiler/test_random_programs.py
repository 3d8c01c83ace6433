"""Compiled programs give what NumPy gives, for random array work and random operator graphs."""

import numpy as np
import pytest
import random_programs
from hypothesis import given, settings
from hypothesis import strategies as st

import nifty_cl as ift
from nifty_cl import AnyArray
from nifty_cl.compiler.fused import fused
from nifty_cl.compiler.graph import Entry
from nifty_cl.compiler.program import Program
from nifty_cl.compiler.recording import Recording, concrete

seeds = st.integers(0, 2**32 - 1)
precisions = st.sampled_from([np.float64, np.float32])


def assert_same(found, wanted, scale=1.0):
    """Where the plain result is finite, the compiled one is close to it."""
    found, wanted = found.asnumpy(), wanted.asnumpy()
    assert found.dtype == wanted.dtype
    finite = np.isfinite(wanted)
    scale = max(scale, np.abs(wanted[finite]).max(initial=0))
    tolerance = 3000 * np.finfo(wanted.dtype).eps * scale
    np.testing.assert_allclose(found[finite], wanted[finite], rtol=0, atol=tolerance)


def as_real(array):
    return array.reshape(-1).copy().view(ift.to_real(array.dtype))


def check_array_program(seed, dtype, special, device_id):
    """Record on one input and replay on another, so that nothing of the first may stay."""
    rng = np.random.default_rng(seed)
    position, tangent = (random_programs.random_input(rng, dtype, special) for _ in range(2))
    other = [ift.AnyArray(values).at(device_id) for values in (position, tangent)]

    def first(x):
        return random_programs.grown(seed, [x], 7)

    def second(results, v):
        return random_programs.grown(seed + 1, [*results, v * results[-1].ravel()[:1], v], 7)

    recording = Recording(other[0].backend)
    x, x_node = recording.input(np.ones_like(other[0]))
    results = first(x)
    entries = [Entry([x_node], [recording.value_of(as_real(r)) for r in results])]
    recording.stage += 1
    v, v_node = recording.input(np.ones_like(other[1]))
    later = second(results, v)
    entries.append(Entry([v_node], [recording.value_of(as_real(r)) for r in later]))
    program = Program(recording.computation(entries), recording.backend)

    outputs = [np.zeros_like(as_real(concrete(r))) for r in (*results, *later)]
    state = program.start([other[0], *outputs[: len(results)]], {})
    program.bind(1, state, [other[1], *outputs[len(results) :]])()
    plain = first(other[0])
    plain += second(plain, other[1])
    sizes = (np.abs(p.asnumpy()[np.isfinite(p.asnumpy())]).max(initial=1) for p in plain)
    scale = max(sizes)
    for found, wanted in zip(outputs, plain, strict=True):
        assert_same(found.view(wanted.dtype), wanted.reshape(-1), scale)


def test_array_programs(device_id):
    @settings(max_examples=15)
    @given(seeds, precisions, st.booleans())
    def check(seed, dtype, special):
        with np.errstate(all="ignore"):
            check_array_program(seed, dtype, special, device_id)

    check()


def check_operator_graph(seed, dtype, is_complex, device_id):
    op = random_programs.random_operator(seed, is_complex)
    kind = ift.to_complex(dtype) if is_complex else dtype
    with ift.config.override(compile_min_size=0):
        compiled = ift.compile(op)
        draws = [ift.from_random(op.domain, dtype=kind, device_id=device_id) for _ in range(3)]
        assert "Compiled" in compiled.report(draws[0])
        assert "as it is" not in compiled.report(draws[0])
        found, wanted = (o(ift.Linearization.make_var(draws[1], True)) for o in (compiled, op))
    assert_same(found.val, wanted.val)
    assert_same(found.jac(draws[2]), wanted.jac(draws[2]))
    back = wanted.jac.adjoint(wanted.val)
    for key, part in found.jac.adjoint(wanted.val).items():
        assert_same(part, back[key], back.norm(np.inf))


def test_operator_graphs(device_id):
    @settings(max_examples=6)
    @given(seeds, precisions, st.booleans())
    def check(seed, dtype, is_complex):
        check_operator_graph(seed, dtype, is_complex, device_id)

    check()


def test_values_that_are_not_finite_stay_so(device_id):
    grid = ift.RGSpace(8)
    op = (ift.ScalingOperator(grid, 2.0).exp() * ift.ScalingOperator(grid, 1.0)).clip(-5.0, None)
    x = ift.makeField(grid, [0, 1, np.nan, np.inf, -np.inf, 1e3, -1e3, 2.0]).at(device_id)
    with ift.config.override(compile_min_size=0), np.errstate(all="ignore"):
        compiled = ift.compile(op)
        compiled(ift.full(grid, 1.0, device_id))
        np.testing.assert_allclose(compiled(x).asnumpy(), op(x).asnumpy(), 1e-14, equal_nan=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_tests_and_signs_at_special_values(dtype, device_id):
    def function(x):
        flags = [np.isnan(x), np.isfinite(x), ~(x < 0) & (x != 2), (x >= 0) | (x == -3)]
        numbers = [np.sign(x), np.minimum(x, 1), np.maximum(1, x), np.floor(x), np.reciprocal(x)]
        return [np.concatenate([flag.astype(dtype) for flag in flags] + numbers)]

    values = np.array([0, -3, 2, 0.5, -0.5, np.nan, np.inf, -np.inf], dtype)
    out = AnyArray.full(9 * len(values), dtype(0), device_id)
    with ift.config.override(compile_min_size=0), np.errstate(all="ignore"):
        fused(function, [AnyArray(values).at(device_id)], [out])()
        np.testing.assert_array_equal(out.asnumpy(), function(values)[0])


@pytest.mark.parametrize("length", [1, 2047, 2049, 70_001])
def test_sums_and_scans_over_many_blocks(length, device_id, rng):
    def function(x):
        return [np.cumsum(x, axis=1), np.sum(x * x), np.cumsum(x.T[::-1], axis=0)]

    values = rng.normal(size=(2, length))
    outputs = [AnyArray.full(np.shape(r), 0.0, device_id) for r in function(values)]
    with ift.config.override(compile_min_size=0):
        fused(function, [AnyArray(values).at(device_id)], outputs)()
    for found, wanted in zip(outputs, function(values)):
        np.testing.assert_allclose(found.asnumpy(), wanted, 1e-12, 1e-10)
