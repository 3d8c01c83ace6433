"""Messages between ranks, with a queue in MPI's place. test_ranks.py sends them through MPI."""

import ctypes
from collections import deque

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import nifty_cl as ift
from nifty_cl.backends.devices import backend_for
from nifty_cl.base import mpi
from nifty_cl.inference import messages

pytestmark = pytest.mark.cuda


class Wire:
    """It keeps the pieces of messages, and notes at which address each was read or written."""

    def __init__(self, backend):
        self.backend, self.pieces, self.events = backend, deque(), []
        self.sending, self.receiving = (
            mpi.Link(lambda piece, m=move: m(piece, False) or self, lambda p, m=move: m(p, True))
            for move in (self._send, self._receive)
        )

    def Test(self):
        return True

    def _copy(self, target, source):
        target_at, source_at = (np.frombuffer(a, np.uint8).ctypes.data for a in (target, source))
        if self.backend.capabilities.compiles_cuda:
            runtime = self.backend.cupy.cuda.runtime
            runtime.memcpy(target_at, source_at, len(source), runtime.memcpyDefault)
        else:
            ctypes.memmove(target_at, source_at, len(source))
        return target_at, source_at

    def _send(self, piece, blocking):
        self.events.append(self._copy(kept := bytearray(len(piece)), piece)[1])
        self.pieces.append((kept, blocking))

    def _receive(self, piece, blocking):
        kept, was_blocking = self.pieces.popleft()
        assert (len(piece), blocking) == (len(kept), was_blocking)
        self.events.append(self._copy(piece, kept)[0])


@pytest.fixture
def wire(monkeypatch):
    monkeypatch.setattr(messages, "_pinned", messages._PinnedBuffers())
    with ift.config.override(simulated_devices=0 if ift.device_count() else 1):
        yield Wire(backend_for(0))


def note_calls(wire, monkeypatch, *names):
    for name in names:
        method = getattr(wire.backend, name)
        monkeypatch.setattr(
            wire.backend, name, lambda *a, m=method, n=name: wire.events.append(n) or m(*a)
        )


ends = st.tuples(st.sampled_from([-1, 0]), st.booleans())
numbers = st.builds(
    np.ndarray.astype,
    arrays(np.int8, array_shapes(min_dims=0, min_side=0, max_dims=2, max_side=4)),
    st.sampled_from([np.float32, np.float64, np.complex128, np.int64, bool]),
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(numbers, ends, ends)
def test_any_rank_understands_any_other(wire, monkeypatch, values, sender, receiver):
    monkeypatch.setattr(mpi, "PIECE_BYTES", 100)
    domain = {"a": ift.RGSpace(3), "b": ift.RGSpace(7), "c": ()}
    field, constant = ift.from_random(domain), ift.full(domain["a"], 2.0, sender[0])
    sent = ift.AnyArray(values).at(sender[0]).T, (field.at(sender[0]), "text"), constant
    with ift.config.override(mpi_is_cuda_aware=sender[1]):
        messages.put(wire.sending, sent)
    with ift.config.override(mpi_is_cuda_aware=receiver[1]):
        array, (found, text), full = messages.get(wire.receiving, field["a"].at(receiver[0]))
    assert not wire.pieces and text == "text"
    assert {array.device_id, full.device_id, *found.device_id.values()} == {receiver[0]}
    np.testing.assert_array_equal(array.asnumpy(), values.T, strict=True)
    np.testing.assert_equal(found.asnumpy(), field.asnumpy())
    assert full.asnumpy().tolist() == [2, 2, 2]


def test_one_pinned_buffer_serves_all_messages(wire, monkeypatch):
    x = ift.AnyArray(np.arange(50.0)).at(0)
    note_calls(wire, monkeypatch, "pinned", "copy_from", "synchronize")
    with ift.track_transfers() as transfers:
        for length in (50, 20, 50):
            messages.put(wire.sending, x[:length])
            sent_from = wire.events[-1]
            messages.get(wire.receiving, x)
            buffer = messages._pinned.view(wire.backend, (1,), x.dtype).ctypes.data
            assert [sent_from, *wire.events[-3:]] == [buffer, buffer, "copy_from", "synchronize"]
    assert wire.events.count("pinned") == 1
    wanted = [(direction, n) for n in (400, 160, 400) for direction in ("d2h", "h2d")]
    assert [(own.direction, own.nbytes) for own in transfers] == wanted
    with (
        ift.config.override(fail_on_device_copy=True),
        pytest.raises(RuntimeError, match="forbids"),
    ):
        messages.put(wire.sending, x)


def test_a_cuda_aware_mpi_gets_the_device_memory_after_a_wait(wire, monkeypatch):
    x = ift.AnyArray(np.arange(50.0)).at(0)
    note_calls(wire, monkeypatch, "pinned", "synchronize")
    with ift.config.override(mpi_is_cuda_aware=True, fail_on_device_copy=True):
        messages.put(wire.sending, x)
        assert wire.events[-2:] == ["synchronize", wire.backend.address(x.val)]
        y = messages.get(wire.receiving, x)
        assert wire.events[-2:] == ["synchronize", wire.backend.address(y.val)]
    assert "pinned" not in wire.events
    assert y.asnumpy().tolist() == list(range(50))
