"""The Tooth Inpainting Logic on real MRML with the bundled weights, alone and together with a setup."""

import json

import numpy as np
import pytest
import slicer
from PIL import Image, ImageDraw
from scene_inputs import (
    LOWER_ANTERIOR_TEETH,
    OBLIQUE_POSE,
    add_folder,
    add_panoramic_segmentation,
    add_parent_transform,
    get_visible_keys,
    get_world_points,
    list_scene_contents,
    select_meshes,
)
from scipy.spatial import ConvexHull, KDTree
from stand_ins.views import ThreeDView

from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import transform_points
from orthoteeth.inpainting.result import PREDICTED, ROOT_CAVEAT, UNCERTAINTY
from orthoteeth.scene import cameras, nodes, views
from orthoteeth.scene.case import SceneCase


def assert_follows(case, fdi):
    crown, whole = get_world_points(case.setup.models[fdi]), get_world_points(case.roots.models[fdi])
    assert np.median(KDTree(whole).query(crown)[0]) < 1e-3


def get_root_lengths(roots):
    return {row["fdi"]: row["root_length_mm"] for row in roots.tables["roots"].records()}


def test_a_reopened_scene_has_closed_teeth_with_their_point_data(reopened_case, patient):
    roots = reopened_case.roots
    assert roots.models.keys() == patient.teeth.keys()
    assert roots.models.keys() - roots.whole_tooth_models.keys() == {37}
    for model in roots.whole_tooth_models.values():
        data = nodes.get_point_data(model)
        assert not len(nodes.get_mesh(model).boundary)
        assert data[UNCERTAINTY][data[PREDICTED] == 1].mean() > 0.2
    counts = {row["fdi"]: row["roots"] for row in roots.tables["roots"].records()}
    assert (counts[14], counts[24], counts[16]) == (1, 2, 3)
    assert roots.get_table_node("roots").GetNumberOfRows() == 27


def test_existing_roots_follow_each_candidate_and_stage(arrangement, reopened_case):
    assert views.get_current_view(reopened_case) == "setup_with_roots"
    assert get_visible_keys(reopened_case.setup.models) == {37}
    for setup in reopened_case.setups:
        arrangement.choose_setup(setup)
        assert setup.tables["root_check"].rows
        assert ROOT_CAVEAT in setup.root_findings
        for stage in (setup.browser.GetNumberOfItems() - 1, 1):
            setup.browser.SetSelectedItemNumber(stage)
            assert_follows(reopened_case, 12)


def test_new_roots_follow_an_existing_setup_unless_the_input_has_changed(arrangement, inpainting, patient):
    case = arrangement.select(add_folder(select_meshes(patient)))
    case.mark(34, "extract")
    (setup,) = arrangement.arrange(Plan(stages=StageLimits(1, 1, 8))).wait()
    roots = inpainting.inpaint().wait()
    assert get_visible_keys(roots.models) == {*LOWER_ANTERIOR_TEETH} - {34}
    assert setup.get_table_node("root_check").GetNumberOfRows() == len(LOWER_ANTERIOR_TEETH) - 2
    assert_follows(case, 42)
    setup.browser.SetSelectedItemNumber(0)
    assert_follows(case, 42)

    add_parent_transform(case.inputs, OBLIQUE_POSE)
    roots = inpainting.inpaint().wait()
    assert views.get_current_view(case) == "roots"
    assert not setup.get_table_node("root_check")
    assert (
        KDTree(get_world_points(roots.models[42]))
        .query(transform_points(OBLIQUE_POSE, patient.meshes[42].points))[0]
        .mean()
        < 0.05
    )
    inpainting.summarize_input().wait()
    assert case.is_outdated(setup)
    assert not case.is_outdated(roots)


def test_a_tooth_marked_as_an_implant_afterwards_loses_its_root(reopened_case):
    reopened_case.mark(46, "implant")
    views.show_case(reopened_case)
    assert get_visible_keys(reopened_case.setup.models) == {37, 46}
    assert 46 not in get_visible_keys(reopened_case.roots.models)


def test_the_uncertainty_map_is_drawn_and_labelled_after_reopening(application, reopened_case, scene, tmp_path):
    views.show_case(reopened_case, "uncertainty")
    assert scene.WriteToMRB(str(tmp_path / "case.mrb"))
    scene.Clear(0)
    assert scene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    (legend,) = slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
    assert "calibrated on simulation" in legend.GetTitleText()
    view = ThreeDView(application, (200, 150))
    cameras.set_dental_view(views.get_visible_frames(SceneCase.get_current()), "front")
    red, _, blue = view.render_image(zoom=1.5).astype(int).transpose(2, 0, 1)
    view.close()
    assert (red > blue + 60).mean() > 0.05


@pytest.mark.parametrize("view", ["roots", "setup_with_roots"])
def test_teeth_become_a_segmentation_at_their_displayed_poses(inpainting, reopened_case, view):
    views.show_case(reopened_case, view)
    node = inpainting.create_segmentation()
    assert node.GetSegmentation().GetNumberOfSegments() == 27
    points = node.GetClosedSurfaceInternalRepresentation("tooth_fdi12").GetPoints().GetData()
    assert np.allclose(np.array(points) * [-1, -1, 1], get_world_points(reopened_case.roots.models[12]), atol=1e-4)
    assert "Tooth" in node.GetSegmentation().GetSegment("tooth_fdi12").GetTerminology()


def test_export_writes_the_teeth_where_they_were_scanned(inpainting, reopened_case, tmp_path):
    inpainting.export(tmp_path / "new").wait()
    assert len(list((tmp_path / "new" / "teeth").glob("*.vtp"))) == 27
    (tmp_path / "roots.csv").write_text("mine")
    with pytest.raises(InputError, match=r"roots\.csv would be overwritten"):
        inpainting.export(tmp_path).wait()


def test_outlines_from_a_file_or_a_segmentation_lengthen_a_root_that_is_drawn_over_them(inpainting, patient, tmp_path):
    inpainting.select(add_folder(select_meshes(patient)))
    alone = inpainting.inpaint().wait()
    default_lengths, outlines = get_root_lengths(alone), {}
    for fdi, model in alone.whole_tooth_models.items():  # A rough panoramic of these teeth, with a longer root on 33.
        points, cervical_height = nodes.get_mesh(model).points, patient.meshes[fdi].points[:, 2].min()
        arc_length = 24 * np.arctan2(points[:, 0], 8 - points[:, 1])
        flat = (
            8
            * np.c_[
                arc_length + 40, 10 - points[:, 2] + 0.25 * (fdi == 33) * np.maximum(cervical_height - points[:, 2], 0)
            ]
        )
        outlines[str(fdi)] = flat[ConvexHull(flat).vertices]
    masks = {name: Image.new("1", (640, 400)) for name in outlines}
    for name, mask in masks.items():
        ImageDraw.Draw(mask).polygon(outlines[name].ravel().tolist(), fill=1)
    path = tmp_path / "outlines.json"
    path.write_text(json.dumps({"shapes": [{"label": name, "points": p.tolist()} for name, p in outlines.items()]}))
    from_file = get_root_lengths(inpainting.inpaint(path).wait())
    outline_result = get_root_lengths(
        inpainting.inpaint(add_panoramic_segmentation({n: np.array(m) for n, m in masks.items()})).wait()
    )
    assert from_file[33] > default_lengths[33] + 1
    assert np.allclose(
        [outline_result[fdi] for fdi in LOWER_ANTERIOR_TEETH],
        [from_file[fdi] for fdi in LOWER_ANTERIOR_TEETH],
        atol=0.7,
    )

    silhouettes = inpainting.case.roots.get_layer_models("Silhouettes")["lower"]
    display = silhouettes.GetDisplayNode()
    assert (display.GetVisibility(), display.GetVisibility2D(), display.GetVisibility3D()) == (True, True, False)
    drawn, given = get_world_points(silhouettes)[:, :2], np.vstack(list(outlines.values()))  # LPS is pixels here.
    assert np.allclose([drawn.min(0), drawn.max(0)], [given.min(0), given.max(0)], atol=12)

    inpainting.export(tmp_path / "result").wait()
    assert "Roots over the panoramic" in (tmp_path / "result" / "report.html").read_text(encoding="utf-8")

    before = list_scene_contents()
    with pytest.raises(InputError, match=r"lost\.json"):
        inpainting.inpaint(tmp_path / "lost.json").wait()
    assert list_scene_contents() == before
