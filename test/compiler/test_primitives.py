"""The registry, the validator, and the rules that depend on what a device can do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl import AnyArray
from nifty_cl.arrays import fourier, indexing
from nifty_cl.backends.protocol import CPU, GPU
from nifty_cl.base import threads
from nifty_cl.compiler import machines
from nifty_cl.compiler.fused import fused
from nifty_cl.compiler.graph import POSITION, Computation, Entry, Graph, Spec
from nifty_cl.compiler.passes.rewriting import simplify
from nifty_cl.compiler.passes.validation import CompilerError
from nifty_cl.compiler.primitive import Primitive
from nifty_cl.compiler.primitives.arithmetic import add
from nifty_cl.compiler.primitives.leaves import new_input
from nifty_cl.compiler.primitives.view import view
from nifty_cl.compiler.program import Program, Rows
from nifty_cl.compiler.recording import Recording

REAL = np.dtype(float)


def test_a_name_is_taken_once():
    with pytest.raises(ValueError, match="name must be that of no other primitive, got 'add'"):
        Primitive("add")


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: view(g, x, (4,), [(4, 1)], 3),
        lambda g, x: add(g, x, view(g, x, (2,), [(2, 1)])),
        lambda g, x: add(g, x, new_input(g, Spec.of(x), POSITION)),
        lambda g, x: add(g, x, new_input(Graph(), Spec.of(x), POSITION)),
    ],
)
def test_the_validator_refuses_a_malformed_graph(build):
    x = new_input(graph := Graph(), Spec((6,), REAL), POSITION)
    with pytest.raises(CompilerError, match="malformed"):
        simplify(Computation(graph, [Entry([x], [build(graph, x)])]))


TABLE = indexing.IndexMap(np.arange(35) % 6, 6)


def mixed_work(x):
    """A transcendental, a scatter, a partial and a full sum, a transform and a running sum."""
    bins = indexing.scatter_add(np.exp(x), TABLE, 0)
    columns = np.sum(fourier.hartley(x.reshape(5, 7) * x[0]), axis=0)
    spectrum = fourier.fftn(x[:34].view(ift.to_complex(x.dtype))).imag
    return np.concatenate([np.cumsum(bins), columns * np.sum(x), spectrum])


def program_of(function, example):
    """The position's result, and a linear map that reads it."""
    recording = Recording(example.backend)
    x, node = recording.input(example)
    result = function(x)
    entries = [Entry([node], [recording.value_of(result)])]
    recording.stage += 1
    v, node = recording.input(example)
    entries.append(Entry([node], [recording.value_of(fourier.hartley(v * np.sin(x)) * result[0])]))
    return Program(recording.computation(entries), example.backend)


def test_a_device_has_the_schedule_of_a_gpu_whether_it_is_simulated_or_not(device_id):
    x = AnyArray(np.ones(35)).at(device_id)
    calls = set(program_of(mixed_work, x).summaries[0][1])
    own = {"exp", "sin"} if device_id == -1 else {"scatter", "sum"}
    assert calls == own | {"Fourier transform (r2c)", "Fourier transform (forward)"}
    rules = x.backend.capabilities._replace(compiles_cuda=True, captures_graphs=True)
    assert x.backend.capabilities == CPU if device_id == -1 else rules == GPU


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_samples_are_an_axis_of_a_launch_on_a_device(dtype, device_id, rng):
    values, v = rng.normal(size=(3, 35)).astype(dtype), rng.normal(size=35).astype(dtype)
    shared = AnyArray(v).at(device_id)
    program = program_of(mixed_work, shared)
    x, results, products = (Rows(3, n, np.dtype(dtype), shared.backend) for n in (35, 30, 35))
    if device_id == -1:
        with pytest.raises(ValueError, match="one sample at a time"):
            program.start([x, results], {})
        return
    for row, own in zip(x.vectors, values):
        row[...] = AnyArray(own).at(device_id)
    replay = program.bind(1, program.start([x, results], {}), [shared, products])
    replay()
    assert all(replay._batched.values()) and replay._batched
    tolerance = 3000 * np.finfo(dtype).eps
    for own, result, product in zip(map(AnyArray, values), results.vectors, products.vectors):
        wanted = mixed_work(own)
        assert_allclose(result.asnumpy(), wanted.asnumpy(), tolerance, tolerance)
        wanted = fourier.hartley(np.sin(own) * v) * wanted[0]
        assert_allclose(product.asnumpy(), wanted.asnumpy(), tolerance, tolerance)


@pytest.mark.parametrize("shape", [(270_001,), (3, 90_001), (521, 517)])
def test_threads_share_a_kernel_without_changing_its_bits(shape, monkeypatch, rng):
    from scipy.sparse import random_array

    x = AnyArray(rng.normal(size=shape))
    table = indexing.IndexMap(rng.integers(0, 900, x.size), 900)
    matrix = indexing.SparseMatrix.from_scipy(random_array((7, x.size), density=0.1, rng=1))

    def function(x):
        flat, moved = x.reshape(-1), np.roll(x, 1, range(x.ndim)) * x
        scattered = indexing.scatter_add(flat * flat, table, 0)
        return [
            moved,
            np.sum(moved),
            np.sum(x, -1),
            scattered,
            indexing.sparse_product(flat, matrix, 0),
        ]

    def run(count):
        monkeypatch.setattr(threads, "_chosen", count)
        outputs = [AnyArray(np.full(np.shape(r), np.nan)) for r in function(x)]
        fused(function, [x], outputs)()
        return [out.asnumpy() for out in outputs]

    shares = []

    def counting(task, items):
        shares.append(len(items := list(items)))
        return threads.parallel_map(task, items)

    monkeypatch.setattr(machines, "parallel_map", counting)
    alone = run(1)
    assert not shares
    for found, wanted in zip(alone, function(x)):
        assert_allclose(found, AnyArray(wanted).asnumpy(), 1e-11, 1e-11)
    for count in (2, 3):
        for found, wanted in zip(run(count), alone):
            assert_array_equal(found, wanted)
        assert max(shares) == count
