"""The thread pool. The other tests run with one thread, so these set the count."""

import threading

import numpy as np
import pytest

from orthoteeth import Dentition, inpaint
from orthoteeth.errors import Cancelled
from orthoteeth.progress import Progress
from orthoteeth.threads import map_in_threads


def test_keys_are_computed_concurrently_and_returned_in_order(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    barrier = threading.Barrier(2, timeout=60)
    results = map_in_threads(lambda key: (barrier.wait(), key * 2)[1], [3, 1, 4, 2])
    assert list(results.items()) == [(3, 6), (1, 2), (4, 8), (2, 4)]


@pytest.mark.parametrize("thread_count", ["1", "2"])
def test_exceptions_and_cancellation_reach_the_caller(monkeypatch, thread_count):
    monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda key: 1 / key, [1, 0, 2])
    with pytest.raises(Cancelled):
        map_in_threads(abs, [1, 2], Progress(is_cancelled=lambda: True))


def test_roots_do_not_depend_on_the_thread_count(monkeypatch, patient):
    results = []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        results.append(inpaint(Dentition.of({fdi: patient.meshes[fdi] for fdi in (42, 41, 31, 32)}), device="cpu"))
    for fdi, tooth in results[0].teeth.items():
        assert np.allclose(tooth.mesh.points, results[1].teeth[fdi].mesh.points, atol=1e-4)
