"""The divergence between neighbouring roots, on geometric solids with known axes and on real teeth."""

import numpy as np
import pytest
from shared_data import needs_data

from orthoteeth.anatomy.jaw_frame import get_typical_centre
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import make_pose, normalize_vectors, rotate_about_pivot
from orthoteeth.inpainting.setup_check import check_roots
from orthoteeth.inpainting.surfaces import build_grid, extract_isosurface
from training.datasets import DATA_DIRECTORY
from training.evaluation.tooth_files import read_teeth


@pytest.fixture(scope="module")
def cone():
    """A lower tooth as a cone along z, with its wide end at the origin."""
    nodes = build_grid(np.array([[-3, -3, -22], [3, 3, 0]]), 0.5, 1.0)
    distances = np.maximum(np.linalg.norm(nodes[..., :2], axis=-1) - 2.4 - nodes[..., 2] / 10, nodes[..., 2] - 0.1)
    return extract_isosurface(distances, nodes[0, 0, 0], 0.5)


def get_divergences(teeth, transforms):
    table, findings = check_roots(teeth, dict.fromkeys(teeth, np.eye(4)) | transforms)
    return {(row["fdi"], row["neighbour"]): row["root_divergence_after_deg"] for row in table.records()}, findings


def test_parallel_roots_on_a_curve_of_spee_do_not_diverge(cone):
    centres = {fdi: get_typical_centre(fdi) for fdi in (*range(31, 38), *range(41, 48))}
    centres[37][2] = centres[47][2] = 3.0
    teeth = {fdi: cone.moved(make_pose(np.eye(3), centre)) for fdi, centre in centres.items()}
    divergences, _ = get_divergences(teeth, {})
    assert abs(divergences[36, 37]) < 0.5
    assert abs(divergences[47, 46]) < 0.5


def test_tipping_at_an_extraction_site_is_reported(cone):
    centres = {fdi: get_typical_centre(fdi) for fdi in (41, 31, 32, 33, 35, 36)}
    teeth = {fdi: cone.moved(make_pose(np.eye(3), centre)) for fdi, centre in centres.items()}
    rotation = np.radians(11) * normalize_vectors(np.cross([0, 0, 1], centres[35] - centres[33]))
    divergences, findings = get_divergences(teeth, {33: rotate_about_pivot(centres[33], rotation)})
    assert divergences[33, 35] == pytest.approx(11, abs=0.7)
    assert (33, 35) in [finding.teeth for finding in findings if finding.code == "roots_diverge"]


@needs_data
def test_ideal_molars_are_parallel():
    divergences, _ = get_divergences(read_teeth(DATA_DIRECTORY / "ideal-dentition"), {})
    assert all(abs(divergences[pair]) < 10 for pair in ((17, 16), (26, 27), (47, 46), (36, 37))), divergences


def test_distant_roots_have_a_positive_gap_whatever_the_normals(cone):
    inverted = Mesh(cone.points, cone.faces[:, ::-1])
    teeth = {33: cone, 35: inverted.moved(make_pose(np.eye(3), [0, 15, 0]))}
    table, findings = check_roots(teeth, dict.fromkeys(teeth, np.eye(4)))
    assert table.records()[0]["estimated_root_gap_after_mm"] > 10
    assert "roots_overlap" not in [finding.code for finding in findings]
