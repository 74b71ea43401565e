"""Skips the tests that need the real dental data where it is absent."""

import pytest

from training.datasets import DATA_DIRECTORY

needs_data = pytest.mark.skipif(
    not DATA_DIRECTORY.is_dir(), reason=f"the dental data is not in {DATA_DIRECTORY}; set ORTHOTEETH_DATA"
)
