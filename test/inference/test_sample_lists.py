import copy
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.inference import ranks

LINE = ift.RGSpace(3)


def listed(values, device_id=-1):
    return ift.SampleList([ift.makeField(LINE, row).at(device_id) for row in values])


def residual_list(library, rng, last=("a", "b")):
    line = library.RGSpace(3)

    def draw(*keys):
        return library.MultiField.from_dict(
            {key: library.makeField(line, rng.normal(size=3)) for key in keys}
        )

    first, second = draw("a"), draw(*last)
    return library.ResidualSampleList(draw("a", "b"), [first, first, second], [False, True, True])


@given(st.integers(1, 70))
def test_sums_follow_the_documented_tree(count):
    items = list(np.random.default_rng(count).lognormal(0, 8, (count, 4)))
    arrays = [ift.AnyArray(item.copy()) for item in items]
    total = ranks.ordered_sum(arrays, count, None)
    assert_array_equal([array.asnumpy() for array in arrays], items)
    step = 1
    while step < count:
        for i in range(0, count - step, 2 * step):
            items[i] = items[i] + items[i + step]
        step *= 2
    assert_array_equal(total.asnumpy(), items[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_statistics_keep_device_and_precision(device_id, rng, dtype):
    values = rng.normal(size=(7, 3)) + 1j * rng.normal(size=(7, 3))
    values = (values if dtype is np.complex128 else values.real).astype(dtype)
    samples = listed(values, device_id)
    with ift.config.override(fail_on_device_copy=True):
        average, (mean, variance) = samples.average(), samples.sample_stat()
    for field, truth in zip(
        (average, mean, variance), (values.mean(0), values.mean(0), values.var(0, ddof=1))
    ):
        assert (field.device_id, field.dtype) == (device_id, truth.dtype)
        assert_allclose(field.asnumpy(), truth, rtol=100 * np.finfo(dtype).eps)


def test_a_large_mean_costs_the_variance_no_digits():
    variance = listed(1e9 + np.arange(12.0).reshape(4, 3)).sample_stat()[1]
    assert_allclose(variance.asnumpy(), 15, rtol=1e-14)


def test_a_single_sample_has_no_variance():
    assert_array_equal(listed([[1.0, -2.0, 3.0]]).sample_stat()[1].asnumpy(), 0)


def test_truth_values_and_small_integers_average_as_numbers():
    samples = listed(np.array([[100, 0, 1], [100, 0, 0], [100, 3, 0], [100, 1, 0]], np.int8))
    assert_array_equal(samples.average().asnumpy(), [100, 1, 0.25])
    assert_array_equal(samples.average(lambda x: x > 0).asnumpy(), [1, 0.5, 0.25])
    assert_array_equal(samples.average(lambda x: x.asnumpy() > 0), [1, 0.5, 0.25])
    assert samples.sample_stat(lambda x: int(x.s_sum())) == pytest.approx((101.25, 19 / 12))


def test_statistics_hold_few_outputs_at_a_time():
    alive, most = [], 0

    def output(sample):
        nonlocal most
        result = sample + 1
        alive.append(weakref.ref(result))
        most = max(most, sum(ref() is not None for ref in alive))
        return result

    listed(np.zeros((64, 3))).average(output)
    assert most <= 3


def test_residuals_may_lack_keys(rng):
    samples = residual_list(ift, rng)
    mean, (first, _, last) = samples.mean, samples.residuals
    values = list(samples.iterator())
    assert_array_equal(values[1]["a"].asnumpy(), (mean["a"] - first["a"]).asnumpy())
    assert_array_equal(values[1]["b"].asnumpy(), mean["b"].asnumpy())
    moved = samples.at(ift.MultiField.from_dict({"b": ift.full(LINE, 5.0)}))
    assert_array_equal(moved.local_item(2)["b"].asnumpy(), 5 - last["b"].asnumpy())
    assert moved.mean["a"] is mean["a"] and samples.mean is mean


def test_same_numbers_as_the_incumbent(incumbent):
    results = []
    for library in (ift, incumbent):
        samples = residual_list(library, np.random.default_rng(0), last="a")
        op = library.Variable(library.RGSpace(3), "a").exp()
        results.append([f.asnumpy() for f in (samples.average(op), *samples.sample_stat(op))])
    assert_array_equal(results[0][0], results[1][0])
    assert_allclose(*results, rtol=1e-14)


def test_lists_compare_by_their_samples(rng):
    samples = residual_list(ift, rng)
    plain = list(samples.iterator())
    assert samples.deep_eq(ift.SampleList(plain))
    assert samples.deep_eq(pickle.loads(pickle.dumps(samples)))
    assert samples.deep_eq(copy.deepcopy(samples))
    assert not samples.deep_eq(ift.SampleList(plain[::-1]))
    assert not samples.deep_eq(ift.SampleList(plain[:2]))


def test_a_subclass_needs_only_local_item(tmp_path):
    class Multiples(ift.SampleListBase):
        def __init__(self):
            super().__init__(None, LINE, 4)

        def local_item(self, i):
            return ift.full(LINE, float(i))

    assert_array_equal(Multiples().average().asnumpy(), 1.5)
    Multiples().save(tmp_path / "own")
    assert ift.SampleList.load(tmp_path / "own").deep_eq(Multiples())


def test_repr_names_count_keys_and_spaces(rng):
    text = "ResidualSampleList of 3 samples\n  'a': RGSpace[3]\n  'b': RGSpace[3]"
    assert repr(residual_list(ift, rng)) == text
    assert repr(ift.SampleList([ift.Field.scalar(1.0)])) == "SampleList of 1 sample on scalar"


ONE, OTHER = ift.full(LINE, 1.0), ift.full(ift.RGSpace(4), 1.0)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: ift.SampleList([]), "domain must be given"),
        (lambda: ift.SampleList(ONE), "list of fields"),
        (lambda: ift.SampleList([ONE, np.ones(3)]), r"samples\[1\].*ndarray"),
        (lambda: ift.SampleList([ONE, OTHER]), r"mismatch: samples\[1\]"),
        (lambda: ift.SampleList([ONE], comm="world"), "comm must be"),
        (lambda: ift.SampleList([], domain=LINE).average(), "empty"),
        (lambda: ift.SampleList([ONE]).average(3), "op must be"),
        (lambda: ift.ResidualSampleList(ONE, [ONE], []), "neg must have one entry"),
        (lambda: ift.ResidualSampleList(ONE, [OTHER], [True]), r"residuals\[0\]"),
        (lambda: ift.ResidualSampleList(ONE, [ONE], [True]).at(OTHER), "mismatch"),
        (
            lambda: ift.ResidualSampleList(ONE.ducktape_left("a"), [ONE.ducktape_left("b")], [0]),
            r"unexpected: \['b'\]",
        ),
        (lambda: ranks.ordered_sum([ONE.val], 2, None), "must have 2 items"),
        (lambda: ranks.ordered_sum([], 0, None), "at least one item"),
    ],
)
def test_bad_input_is_named(action, words):
    with pytest.raises((TypeError, ValueError), match=words):
        action()
