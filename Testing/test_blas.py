"""The limit on OpenBLAS's threads during calls of the API."""

import pytest
import scipy.linalg  # noqa: F401 (loads OpenBLAS)
from threadpoolctl import ThreadpoolController

from orthoteeth import Dentition, arrange
from orthoteeth.blas import limit_blas_threads


@pytest.fixture
def get_thread_counts():
    """A process in which OpenBLAS has two threads."""
    openblas = ThreadpoolController().select(internal_api="openblas")
    if not openblas.info():
        pytest.skip("NumPy uses another BLAS")
    with openblas.limit(limits=2):
        yield lambda: {library["num_threads"] for library in openblas.info()}


def test_overlapping_calls_restore_the_thread_count(get_thread_counts):
    first, second = limit_blas_threads(), limit_blas_threads()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert get_thread_counts() == {1}
    assert get_thread_counts() == {2}


def test_api_call_is_limited(get_thread_counts, patient):
    counts = set()
    teeth = Dentition.of({fdi: patient.meshes[fdi] for fdi in (42, 41, 31, 32)})
    arrange(teeth, on_progress=lambda *_: counts.update(get_thread_counts()))
    assert (counts, get_thread_counts()) == ({1}, {2})
