"""The geometric check that a panoramic's outlines and the scanned crowns are of one patient."""

import numpy as np
import pytest
from shared_data import needs_data

from orthoteeth.anatomy.crown_model import load_crown_model
from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.errors import InputError
from orthoteeth.inpainting.crown_set import CrownSet
from orthoteeth.inpainting.identity import check_identity
from orthoteeth.inpainting.pipeline import inpaint
from training.datasets import DATA_DIRECTORY
from training.evaluation.simulation import cut_crowns, simulate_outlines
from training.evaluation.tooth_files import read_teeth


def simulate_polygons(teeth):
    shapes = simulate_outlines(teeth, np.random.default_rng(0))["shapes"]
    return {int(shape["label"]): np.array(shape["points"]) for shape in shapes}


def check_dentition(dentition, outlines):
    crown_set = CrownSet.from_dentition(dentition, load_crown_model())
    return check_identity(crown_set.crowns, crown_set.jaw_frames, outlines)


@pytest.fixture(scope="module")
def lower_crowns(patient):
    return {fdi: mesh for fdi, mesh in patient.meshes.items() if fdi > 30}


@pytest.fixture(scope="module")
def lower_outlines(whole_teeth):
    return simulate_polygons({fdi: mesh for fdi, mesh in whole_teeth.items() if fdi > 30})


@pytest.mark.parametrize("scale", [(1, 1), (0.2, 0.35)])
def test_matching_outlines_are_accepted_as_unverified(lower_crowns, lower_outlines, scale):
    outlines = {fdi: points * scale for fdi, points in lower_outlines.items()}
    assert check_dentition(Dentition.of(lower_crowns), outlines).code == "identity_unverified"


def test_a_few_outlines_are_accepted_as_unverified(lower_crowns, lower_outlines):
    assert check_dentition(Dentition.of(lower_crowns), {36: lower_outlines[36]}).code == "identity_unverified"


def test_inpaint_refuses_crowns_whose_steps_the_outlines_lack(lower_crowns, lower_outlines):
    intrusion = np.eye(4)
    intrusion[2, 3] = -2.5
    crowns = {fdi: mesh.moved(intrusion) if fdi in (32, 34, 43, 45) else mesh for fdi, mesh in lower_crowns.items()}
    with pytest.raises(InputError, match="another patient's"):
        inpaint(Dentition.of(crowns), lower_outlines)


@needs_data
def test_real_teeth_match_only_their_own_outlines():
    teeth, other_teeth = (read_teeth(DATA_DIRECTORY / "whole-teeth" / name) for name in ("ofj-07", "ofj-16"))
    dentition = Dentition.of(cut_crowns(teeth, np.random.default_rng(0)))
    assert check_dentition(dentition, simulate_polygons(teeth)).code == "identity_unverified"
    with pytest.raises(InputError, match="another patient's"):
        check_dentition(dentition, simulate_polygons(other_teeth))
