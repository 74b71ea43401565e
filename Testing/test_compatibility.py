"""A result directory and a model that release 0.2.0 stored, for six coarse teeth of the synthetic patient."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from command_helpers import read_record, run_cli

from orthoteeth.arrangement.pipeline import arrange
from orthoteeth.arrangement.plan import Plan
from orthoteeth.io.reading import read_dentition
from orthoteeth.io.transforms import read_transforms
from orthoteeth.segmentation.intake import read_case

DATA_DIRECTORY = Path(__file__).parent / "data"
TEETH = {31, 32, 33, 41, 42, 43}


@pytest.fixture
def stored_result(tmp_path):
    """The output of `arrange` with stages, in which 33 is unconfirmed."""
    shutil.unpack_archive(DATA_DIRECTORY / "result-0.2.0.zip", tmp_path / "result")
    return tmp_path / "result"


@pytest.mark.parametrize("read", [read_dentition, read_case])
def test_a_stored_result_keeps_its_teeth_and_its_unconfirmed_flag(stored_result, read):
    kinds = {fdi: tooth.kind for fdi, tooth in read([stored_result]).teeth.items()}
    assert kinds == dict.fromkeys(TEETH, "natural") | {33: "unconfirmed"}


def test_a_stored_result_supplies_transforms_and_can_be_replaced(stored_result, tmp_path):
    expected = read_transforms(stored_result / "transforms.json")
    teeth = shutil.copytree(stored_result / "stages" / "00" / "teeth", tmp_path / "teeth")
    transforms_path = shutil.copy(stored_result / "transforms.json", tmp_path)
    assert run_cli("arrange", teeth, "--place", transforms_path, "-o", stored_result) == 0
    actual = read_transforms(stored_result / "transforms.json")
    assert all(np.allclose(actual[fdi], expected[fdi], atol=1e-4) for fdi in TEETH)
    assert read_record(stored_result)["complete"]
    assert not (stored_result / "stages").exists()


def test_a_stored_model_predicts_what_it_predicted_in_its_release(stored_result):
    """The model is a small TANet that 0.2.0's trainer fitted to the synthetic patient."""
    dentition = read_dentition([stored_result / "stages" / "00" / "teeth"])
    arrangement = arrange(dentition, Plan(method="network"), models=[DATA_DIRECTORY / "tanet-0.2.0.npz"])
    actual = dentition.moved(arrangement.setups[0].transforms).meshes
    expected = dentition.moved(read_transforms(DATA_DIRECTORY / "tanet-0.2.0.json")).meshes
    errors_mm = [np.linalg.norm(actual[fdi].points - expected[fdi].points, axis=1).mean() for fdi in TEETH]
    assert np.mean(errors_mm) < 0.25
