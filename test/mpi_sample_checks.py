"""Run by test_ranks.py under mpiexec: compares each rank's results with a serial run's.

Each rank writes what failed to DIRECTORY/RANK.json. Then rank 1 fails on purpose.
"""

import itertools
import json
import sys
import traceback
from pathlib import Path

import h5py
import numpy as np
from stored_samples import STORED, residual_list

import nifty_cl as ift
from nifty_cl.backends.devices import backend_for
from nifty_cl.base import memory, mpi, threads
from nifty_cl.inference import ranks
from nifty_cl.inference.diagnostics import minisanity
from nifty_cl.inference.samples import load_with_state

ift.config.update("compile", "strict")
COMM, SIZE, RANK, _ = mpi.get_MPI_params()
DIRECTORY = Path(sys.argv[1])
LINE = ift.RGSpace(50)


def bits(value):
    if isinstance(value, ift.MultiField | tuple):
        return [bits(part) for part in (value if isinstance(value, tuple) else value.values())]
    return value.asnumpy().tobytes() if hasattr(value, "asnumpy") else value


def raised(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "nothing"


def both_lists(count, device_id=-1):
    with ift.random.Context(count):
        mean = ift.from_random({"a": LINE, "b": ()}, device_id=device_id)
        residuals = [ift.from_random({"a": LINE}, device_id=device_id) for _ in range(count)]
    neg, own = [i % 2 == 1 for i in range(count)], ranks.local_range(count, COMM)
    spread = ift.ResidualSampleList(mean, [residuals[i] for i in own], [neg[i] for i in own], COMM)
    return spread, ift.ResidualSampleList(mean, residuals, neg)


def check_ranks_share_the_node():
    ranks.join(COMM)
    assert backend_for("auto").device_id == RANK % 2
    assert memory._ranks_on_node == SIZE
    assert threads._ranks_on_node == SIZE and ift.nthreads() <= max(
        1, threads.available_cores() // SIZE
    )


def check_sums():
    uneven = [[0, 7, 2][:SIZE], [5, 0, 6][:SIZE], [3, 14, 0][:SIZE]]
    for owners in [ranks.shares(count, COMM) for count in (1, 2, 3, 6, 13)] + uneven:
        count, first = sum(owners), sum(owners[:RANK])
        values = np.random.default_rng(count).lognormal(0, 9, (count, 5, 2)).astype(np.float32)
        items = [ift.AnyArray(item.T).at("auto") for item in values]
        total = ranks.ordered_sum(items[first:][: owners[RANK]], count, COMM, items[0], owners)
        assert bits(total) == bits(ranks.ordered_sum(items, count, None))
        assert (total.device_id, total.dtype) == (RANK % 2, np.float32)
    assert mpi.allreduce_sum([[RANK], [RANK]], COMM) == sorted([*range(SIZE)] * 2)


def check_traffic_is_logarithmic_and_passes_the_gate():
    item = ift.AnyArray(np.ones(10)).at("auto")
    with ift.track_transfers() as transfers:
        total = ranks.ordered_sum([item] * len(ranks.local_range(1000, COMM)), 1000, COMM)
    assert 1 <= len(transfers.records) <= 2 * 10 + 1
    assert total.asnumpy().tolist() == [1000] * 10


def check_the_cost_of_a_sum():
    item = ift.AnyArray(np.ones(10)).at("auto")
    with ift.track_transfers() as transfers:
        ranks.ordered_sum([item] * 4, 4 * SIZE, COMM)
    assert {own.nbytes for own in transfers} == {80}
    directions = [own.direction for own in transfers]
    assert directions.count("d2h") == 1 and directions.count("h2d") <= (SIZE - 1).bit_length()
    assert sum(mpi.gather_integers(directions.count("h2d"), COMM)) == 2 * (SIZE - 1)


def check_ranks_may_differ_in_device_and_setting():
    values = np.random.default_rng(0).lognormal(0, 9, (7, 30))
    wanted, own = bits(mpi.tree_sum([*map(ift.AnyArray, values)])), ranks.local_range(7, COMM)
    kinds = list(itertools.product([-1, 1], [False, True]))
    for first, others in itertools.product(kinds, kinds):
        device_id, is_aware = others if RANK else first
        # Any MPI can reach the memory of a simulated device.
        with ift.config.override(simulated_devices=2, mpi_is_cuda_aware=is_aware):
            items = [ift.AnyArray(values[k]).at(device_id) for k in own]
            with ift.track_transfers() as transfers:
                total = ranks.ordered_sum(items, 7, COMM)
            assert (bits(total), total.device_id) == (wanted, device_id)
            assert not (first[1] and others[1] and transfers.records)


def check_long_messages_go_in_pieces():
    whole, mpi.PIECE_BYTES = mpi.PIECE_BYTES, 1001
    values = np.arange(1000.0)
    total = ranks.ordered_sum([ift.AnyArray(values)], SIZE, COMM)
    mpi.PIECE_BYTES = whole
    assert bits(total) == (SIZE * values).tobytes()


def check_statistics():
    op = ift.Variable(LINE, "a").exp()
    for count, device_id in ((1, "auto"), (5, -1)):
        likelihood = ift.GaussianEnergy(ift.full(LINE, 1.0)) @ op
        for method in (
            lambda s: s.average(op),
            lambda s: s.sample_stat(),
            lambda s: s.sample_stat(lambda x: x["a"].s_sum()),
            lambda s: tuple(s.iterator(op)),
            lambda s: s.credible_interval(op),
            lambda s: dict(s.summary()),
            lambda s, lh=likelihood: tuple(s.posterior_predictive(lh, 2).iterator()),
            lambda s, lh=likelihood: minisanity(lh, s, return_values=True),
        ):
            results = []
            for samples in both_lists(count, device_id):
                with ift.random.Context(7):
                    results.append(bits(method(samples)))
            assert results[0] == results[1]
    spread = both_lists(1, "auto")[0]
    assert spread.average(op).device_id == spread.quantile(0.5, op).device_id == RANK % 2


def check_files():
    for count in (1, 5):
        spread, serial = both_lists(count, "auto")
        spread.save(DIRECTORY / "spread", True, state=[count])
        serial.save(DIRECTORY / f"serial{RANK}", True, state=[count])
        own = (DIRECTORY / f"serial{RANK}.samples.h5").read_bytes()
        assert (DIRECTORY / "spread.samples.h5").read_bytes() == own
        loaded, state = load_with_state(DIRECTORY / "serial0", COMM, "auto")
        assert state == [count] and loaded.owners == spread.owners and loaded.deep_eq(serial)
    spread.save_to_hdf5(DIRECTORY / "export.h5", None, True, True, True)
    with h5py.File(DIRECTORY / "export.h5", locking=False) as file:
        assert file["stats/mean/a"][()].tobytes() == bits(serial.sample_stat()[0]["a"])
        assert file["samples/4/a"][()].tobytes() == bits(serial.local_item(4)["a"])
    old = ift.ResidualSampleList.load(STORED / "nifty9" / "residual", COMM)
    assert old.deep_eq(residual_list(ift))


def check_errors_reach_all_ranks():
    spread = both_lists(SIZE)[0]

    def fail_on_last_rank(sample=None):
        if RANK == SIZE - 1:
            raise KeyError("only here")
        return sample

    def nested():
        with ranks.ensure_all_tasks_succeed(COMM), ranks.ensure_all_tasks_succeed(COMM):
            fail_on_last_rank()

    def export():
        spread.save_to_hdf5(DIRECTORY / "never.h5", fail_on_last_rank, samples=True)

    for action in (nested, export, lambda: spread.quantile(0.5, fail_on_last_rank)):
        assert raised(action) == "KeyError: 'only here'"
    assert not (DIRECTORY / "never.h5").exists()
    spread.save(DIRECTORY / "twice")
    assert "already exists" in raised(lambda: spread.save(DIRECTORY / "twice"))
    assert "absent" in raised(lambda: ift.SampleList.load(DIRECTORY / "absent", COMM))


def check_comparison():
    (few, few_serial), (many, many_serial) = both_lists(2, "auto"), both_lists(101, "auto")
    found = ift.compare_posteriors(few, many)
    expected = ift.compare_posteriors(few_serial, many_serial)
    assert repr(found) == repr(expected)
    assert found["a"].shift.tobytes() == expected["a"].shift.tobytes()


def check_agreement():
    field = ift.full(LINE, 1.0, "auto")
    for digest in (False, True):
        mpi.check_MPI_equality(field, COMM, digest)
        assert "differ" in raised(lambda d=digest: mpi.check_MPI_equality(RANK * field, COMM, d))
    mpi.check_MPI_synced_random_state(COMM)
    ift.random.spawn_sseq(RANK)
    assert "random state" in raised(lambda: mpi.check_MPI_synced_random_state(COMM))


if ift.device_count() != 2:
    ift.config.update("simulated_devices", 2)
outcomes = {}
for name, check in list(globals().items()):
    if name.startswith("check_"):
        try:
            outcomes[name] = check()
        except AssertionError:
            outcomes[name] = traceback.format_exc()
        (DIRECTORY / f"{RANK}.json").write_text(json.dumps(outcomes))
mpi.gather_integers(0, COMM)

mpi.GRACE_SECONDS = 0.1
with ranks.ensure_all_tasks_succeed(COMM):
    if RANK == 1:
        raise ValueError("the telescope is " + "on fire")
    COMM.Barrier()
