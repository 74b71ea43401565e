"""Proposing, placing and editing attachments."""

import numpy as np
import pytest

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.proximity import SurfaceIndex
from orthoteeth.geometry.rigid import make_pose, rotate_about_pivot
from orthoteeth.treatment.attachments import (
    AttachmentSpec,
    get_attachment_meshes,
    parse_attachment_spec,
    plan_attachments,
    propose_attachments,
    tabulate_attachments,
)

TEETH = (16, 15, 14, 13, 12, 11, 21, 22, 23, 24, 25, 26)
STILL = dict.fromkeys(TEETH, np.eye(4))


@pytest.fixture(scope="module")
def dentition(patient):
    return Dentition.of({fdi: patient.meshes[fdi] for fdi in TEETH})


@pytest.fixture(scope="module")
def crowns(dentition):
    return fit_crowns(dentition)


def translate_crown(crown, axis, distance_mm):
    return make_pose(np.eye(3), getattr(crown, axis) * distance_mm)


def rotate_crown(crown, axis, angle_deg):
    return rotate_about_pivot(crown.centre, getattr(crown, axis) * np.radians(angle_deg))


@pytest.mark.parametrize(
    ("fdi", "move", "axis", "threshold", "expected"),
    [
        (23, rotate_crown, "occlusal", 5, {23: ("vertical", "attachment_rotation")}),
        (13, translate_crown, "mesial", -1.5, {13: ("vertical", "attachment_translation")}),
        (26, translate_crown, "mesial", -1.5, {26: ("horizontal", "attachment_translation")}),
        (12, translate_crown, "occlusal", 0.5, {12: ("bevelled", "attachment_extrusion")}),
        (22, rotate_crown, "buccal", 10, {22: ("vertical", "attachment_tip")}),
        (11, rotate_crown, "mesial", 10, {11: ("horizontal", "attachment_torque")}),
        (21, translate_crown, "occlusal", -0.5, {24: ("horizontal", "attachment_retention")}),
        (11, rotate_crown, "occlusal", 30, {}),
    ],
)
def test_an_attachment_is_proposed_only_above_its_threshold(crowns, fdi, move, axis, threshold, expected):
    assert not propose_attachments(crowns, STILL | {fdi: move(crowns[fdi], axis, 0.9 * threshold)})
    proposals = propose_attachments(crowns, STILL | {fdi: move(crowns[fdi], axis, 1.1 * threshold)})
    assert {tooth: (spec.shape, reason.code) for tooth, (spec, reason) in proposals.items()} == expected


@pytest.mark.parametrize("shape", ["vertical", "horizontal", "bevelled"])
def test_an_attachment_is_a_solid_that_is_embedded_in_the_facial_surface(dentition, crowns, shape):
    attachments = plan_attachments(dentition, STILL, dict.fromkeys((13, 21, 24), AttachmentSpec(shape)), crowns)
    assert attachments.keys() == {13, 21, 24}
    for fdi, attachment in attachments.items():
        mesh, crown = attachment.mesh, crowns[fdi]
        assert not len(mesh.boundary)
        assert np.vecdot(mesh.face_centres - mesh.centre, mesh.area_vectors).min() > 0
        heights = np.sort(SurfaceIndex(dentition.meshes[fdi]).find_closest(mesh.points).signed_distances)
        assert heights[3] < -0.2 and 0.7 < heights[-1] < 1.8
        assert (mesh.centre - crown.centre) @ crown.buccal > 1
        is_upright = np.ptp(mesh.points @ crown.occlusal) > np.ptp(mesh.points @ crown.mesial)
        assert is_upright == (shape == "vertical")


def test_edits_add_move_and_remove_attachments_on_both_sides(dentition, crowns):
    transforms = STILL | {fdi: rotate_crown(crowns[fdi], "occlusal", 15) for fdi in (13, 23, 24)}
    proposed = plan_attachments(dentition, transforms, crowns=crowns)
    edits = {24: parse_attachment_spec("none"), 11: parse_attachment_spec("bevelled")}
    edits |= dict.fromkeys((13, 23), parse_attachment_spec("vertical@1/0.5"))
    edited = plan_attachments(dentition, transforms, edits, crowns)
    assert (proposed.keys(), edited.keys()) == ({13, 23, 24}, {11, 13, 23})
    for fdi in (13, 23):
        shift, expected = (
            edited[fdi].mesh.centre - proposed[fdi].mesh.centre,
            np.subtract((1, 0.5), proposed[fdi].offset_mm),
        )
        assert np.allclose([shift @ crowns[fdi].mesial, shift @ crowns[fdi].occlusal], expected, atol=0.3)
    rows = tabulate_attachments(edited).records()
    assert [row["reason"] for row in rows[:2]] == ["chosen by the user", "rotation of 15°"]


def test_a_tooth_with_a_scanned_attachment_gets_a_new_one_only_on_request(dentition, crowns):
    mesh, crown = dentition.meshes[13], crowns[13]
    heights = (2.4 - np.linalg.norm(mesh.points - crown.landmarks["facial"], axis=1)).clip(0, 1)
    bonded = Dentition.of(dentition.meshes | {13: Mesh(mesh.points + np.outer(heights, crown.buccal), mesh.faces)})
    transforms = STILL | {fdi: rotate_crown(crowns[fdi], "occlusal", 15) for fdi in (13, 23)}
    attachments = plan_attachments(bonded, transforms)
    assert get_attachment_meshes(attachments).keys() == {23} and attachments[13].problem.code == "attachment_exists"
    assert plan_attachments(bonded, transforms, {13: AttachmentSpec("vertical")})[13].shape == "vertical"


def test_an_attachment_inside_another_tooth_is_reported(dentition, crowns):
    in_front = crowns[11].landmarks["facial"] + 2.5 * crowns[11].buccal - crowns[12].centre
    edits = {11: AttachmentSpec("vertical", (0, 0))}
    attachments = plan_attachments(dentition, STILL | {12: make_pose(np.eye(3), in_front)}, edits, crowns)
    assert (attachments[11].problem.code, attachments[11].problem.teeth) == ("attachment_blocked_after", (12,))


@pytest.mark.parametrize(
    ("fdi", "spec", "message"),
    [
        (17, AttachmentSpec("vertical"), "Cannot put an attachment on 17"),
        (11, AttachmentSpec("round"), "unknown shape round"),
        (12, AttachmentSpec("vertical", (5, 5)), "12 lies off the facial surface"),
        (12, AttachmentSpec("vertical", (np.nan, 0)), "12 lies off the facial surface"),
    ],
)
def test_an_impossible_edit_is_rejected(dentition, crowns, fdi, spec, message):
    with pytest.raises(InputError, match=message):
        plan_attachments(dentition, STILL, {fdi: spec}, crowns)
