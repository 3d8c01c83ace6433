"""CUDA graphs and the threads that record them."""

import threading

import pytest

import nifty_cl as ift
from nifty_cl.backends.devices import backend_for
from nifty_cl.compiler.capture import Graphs


@pytest.mark.skipif(not ift.device_count(), reason="needs CuPy with a device")
def test_the_graph_of_a_finished_thread_cannot_overwrite_a_later_table():
    cupy, graphs, tables = pytest.importorskip("cupy"), Graphs(backend_for(0)), []
    with cupy.cuda.Device(0):
        vectors = cupy.ones((2, 64))

    def double(k):
        graphs.run("double", k, lambda: vectors.__setitem__(k, 2 * vectors[k]))

    def later():
        double(1)
        graphs.run("table", 0, lambda: tables or tables.append(cupy.full(64, 7.0)))
        double(0)

    for work in (lambda: double(0), later):
        (thread := threading.Thread(target=work)).start()
        thread.join()
        threading.Event().wait(0.02)  # The system then gives the next thread the same number.
    assert vectors.get()[:, 0].tolist() == [4, 2] and (tables[0].get() == 7).all()
