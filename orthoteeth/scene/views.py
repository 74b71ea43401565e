"""Which of a case's nodes are visible, in which colours, and which setup the reconstructed teeth follow."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist

from orthoteeth.anatomy.jaw_frame import get_typical_centre
from orthoteeth.anatomy.numbering import PERMANENT, ROWS, Jaw, get_jaw
from orthoteeth.geometry.rigid import invert_pose, transform_points
from orthoteeth.inpainting.result import FROM_CBCT
from orthoteeth.io.names import parse_jaw, parse_tooth_number
from orthoteeth.reporting import colour_maps
from orthoteeth.reporting.coloured_teeth import Frames
from orthoteeth.reporting.colours import CBCT_ROOT, get_tooth_colour
from orthoteeth.scene.case import LINKED_CASE_ROLES, SceneCase
from orthoteeth.scene.nodes import Node, set_visible
from orthoteeth.scene.scalar_colouring import apply_colour_maps
from orthoteeth.scene.tooth_models import ToothModels
from orthoteeth.scene.treatment import SceneTreatment

type ViewName = Literal[
    "input", "setup", "occlusion", "setup_with_roots", "bone", "roots", "uncertainty", "comparison", "movement"
]

SETUP_VIEWS = ("setup", "occlusion", "setup_with_roots")
# The option that overlays a second set of teeth on each view, and the default of each option.
OVERLAY_OPTIONS = {**dict.fromkeys(SETUP_VIEWS, "overlay"), "comparison": "overlay_cbct", "movement": "overlay_later"}
OVERLAY_DEFAULTS = {"overlay": False, "overlay_cbct": False, "overlay_later": True}
_JAW_CLEARANCE_MM = 20.0  # between tooth centres, beyond which neither teeth nor gums can meet
_MIN_BITE_HEIGHT_MM = 1.5  # of the upper tooth centres above the lower, on average; a deep bite has 3
_CBCT_COLOURS = (get_tooth_colour(11), CBCT_ROOT)
_CBCT_MAP = colour_maps.ColourMap(FROM_CBCT, "Roots are\nthe CBCT's", (0, 1), _CBCT_COLOURS, ("Scanned", "CBCT"))
_VIEW_REQUIREMENTS: dict[ViewName, Callable[[SceneCase], object]] = {
    "input": lambda _: True,
    "setup": lambda case: case.setup,
    "occlusion": lambda case: (setup := case.setup) and setup.has_occlusion,
    "setup_with_roots": SceneCase.get_setup_root_models,
    "bone": lambda case: (setup := case.setup) and setup.get_layer_models("InBone"),
    "roots": lambda case: case.roots,
    "uncertainty": lambda case: (roots := case.roots) and roots.has_estimates,
    "comparison": lambda case: case.comparison,
    "movement": lambda case: case.movement,
}


def list_available_views(case: SceneCase) -> list[ViewName]:
    return [view for view, get_requirement in _VIEW_REQUIREMENTS.items() if get_requirement(case)]


def get_current_view(case: SceneCase) -> ViewName:
    preferred = (case.get_value("view"), "setup", "roots", "input")
    return next(view for view in preferred if view in _VIEW_REQUIREMENTS and _VIEW_REQUIREMENTS[view](case))


def get_displayed_result(case: SceneCase) -> ToothModels | None:
    results = {"roots": case.roots, "uncertainty": case.roots, "comparison": case.comparison, "movement": case.movement}
    view = get_current_view(case)
    return None if view == "input" else results.get(view, case.setup)


def get_all_frames(case: SceneCase) -> Frames:
    """Return the pose of each jaw of the displayed result, or else of the input."""
    sources = (get_displayed_result(case) or case.segmented, case.input_summary)
    return next((source.frames for source in sources if source and source.frames), {})


def get_visible_frames(case: SceneCase) -> Frames:
    jaws = get_visible_jaws(case)
    return {jaw: frame for jaw, frame in get_all_frames(case).items() if jaw in jaws}


def show_case(case: SceneCase, view: ViewName | None = None) -> None:
    """Update the scene for a new `view`, or for the case's stored choices. Of the input, only visibility changes."""
    if view:
        case.set_value("view", view)
    for linked in filter(None, map(case.get_linked_case, LINKED_CASE_ROLES)):
        if get_current_view(case) != "input":
            hide_case(linked)
    _update_visibility(case, get_visible_jaws(case))


def hide_case(case: SceneCase) -> None:
    _update_visibility(case, ())


def get_visible_jaws(case: SceneCase) -> list[Jaw]:
    """Return the selected jaws. Of two jaws that intersect, only one is visible: the upper by default."""
    selected = case.get_value("jaw", "both")
    if selected != "both":
        return [selected]
    return ["upper"] if are_jaws_intersecting(case) else ["upper", "lower"]


def are_jaws_intersecting(case: SceneCase) -> bool:
    """Return whether the displayed jaws pass through each other, as jaws that were scanned separately often do."""
    frames = get_all_frames(case)
    if len(frames) < len(ROWS):
        return False
    upper, lower = (np.array([get_typical_centre(fdi) for fdi in ROWS[jaw][1:-1]]) for jaw in ROWS)
    lower = transform_points(invert_pose(frames["upper"]) @ frames["lower"], lower)
    heights = lower[cdist(lower, upper).min(axis=1) < _JAW_CLEARANCE_MM, 2]
    return bool(heights.size and (heights.mean() > -_MIN_BITE_HEIGHT_MM or heights.max() > _MIN_BITE_HEIGHT_MM))


def _update_visibility(case: SceneCase, jaws: Collection[Jaw]) -> None:
    view = get_current_view(case)
    option = OVERLAY_OPTIONS.get(view)
    is_overlaid = bool(option and case.get_value(option, OVERLAY_DEFAULTS[option]))
    _show_input(case, jaws if view == "input" else ())
    if outlines := case.outlines:
        outlines.show_teeth(PERMANENT if jaws else (), case.scheme)
    _show_setups(case, view, jaws, is_overlaid)
    _show_roots(case, view, jaws)
    if comparison := case.comparison:
        visible_jaws = jaws if view == "comparison" else ()
        apply_colour_maps(comparison, {colour_maps.DISTANCE_MAP: _show_teeth(comparison.models, visible_jaws)})
        _show_layers(comparison, "Outlines", visible_jaws)
        for model in _show_layers(comparison, "Cbct", visible_jaws):  # The slice views always show its outlines.
            model.GetDisplayNode().SetVisibility3D(is_overlaid)
    if movement := case.movement:
        _show_teeth(movement.models, jaws if view == "movement" else ())
        _show_layers(movement, "Later", jaws if view == "movement" and is_overlaid else ())


def _show_input(case: SceneCase, jaws: Collection[Jaw]) -> None:
    """Show the input or its segmentation. The user's own nodes are filtered by jaw only if their names give it."""
    scheme = summary.scheme if (summary := case.input_summary) else "fdi"
    is_original_shown = bool(jaws and not case.segmented)
    for node in case.inputs + case.get_references("Bite"):
        jaw = parse_jaw(node.GetName()) or ((fdi := parse_tooth_number(node.GetName(), scheme)) and get_jaw(fdi))
        set_visible(node, is_original_shown and (len(case.inputs) == 1 or jaw not in ROWS or jaw in jaws))
        if is_original_shown and node.IsA("vtkMRMLSegmentationNode") and (display := node.GetDisplayNode()):
            for key in node.GetSegmentation().GetSegmentIDs():
                if fdi := parse_tooth_number(node.GetSegmentation().GetSegment(key).GetName(), scheme):
                    display.SetSegmentVisibility(key, get_jaw(fdi) in jaws)
    if teeth := case.last_segmented:
        jaws = jaws if teeth == case.segmented else ()
        is_single_jaw = len(teeth.frames.keys() & set(jaws)) == 1  # The labels of both jaws would overlap.
        teeth.show_teeth([fdi for fdi in PERMANENT if get_jaw(fdi) in jaws], case.scheme, numbered=is_single_jaw)
        for jaw, gum in teeth.gums.items():
            set_visible(gum, jaw in jaws)


def _show_setups(case: SceneCase, view: ViewName, jaws: Collection[Jaw], is_overlaid: bool) -> None:
    selected = case.setup
    replaced = case.get_setup_root_models() if view == "setup_with_roots" else {}
    for setup in case.setups:
        tooth_jaws = jaws if setup == selected and view in SETUP_VIEWS else ()
        bone_jaws = jaws if setup == selected and view == "bone" else ()
        treatment = SceneTreatment(setup.node)
        gum_jaws = tooth_jaws if view == "setup" and treatment.gum_models and case.shows_gum else ()
        models = _show_teeth(setup.models, () if gum_jaws else tooth_jaws, replaced)
        _show_teeth(treatment.crown_models, gum_jaws)
        _show_teeth(treatment.attachment_models, () if view == "occlusion" else tooth_jaws)
        if _show_layers(treatment, "Gum", gum_jaws):
            treatment.update_gum()
        _show_layers(setup, "Start", jaws if view in SETUP_VIEWS and is_overlaid else ())
        _show_layers(setup, "Bone", bone_jaws)
        maps = {colour_maps.OCCLUSION_MAP: models if view == "occlusion" else []}
        apply_colour_maps(setup, maps | {colour_maps.BONE_MAP: _show_layers(setup, "InBone", bone_jaws)})
        for fdi, transform in setup.transform_nodes.items():
            has_handles = fdi == case.get_value("adjusting") and get_jaw(fdi) in tooth_jaws
            _set_handles(transform, setup.models.get(fdi) if has_handles else None)


def _show_roots(case: SceneCase, view: ViewName, jaws: Collection[Jaw]) -> None:
    roots = case.roots
    if not roots:
        return
    _show_layers(roots, "Silhouettes", ROWS if jaws else ())
    models, setup_models = roots.models, case.get_setup_root_models()
    is_as_scanned = view in ("roots", "uncertainty")
    transforms = setup.transform_nodes if (setup := case.setup) and not is_as_scanned else {}
    for fdi, model in models.items():
        model.SetAndObserveTransformNodeID(transforms[fdi].GetID() if transforms and fdi in setup_models else None)
    if is_as_scanned:
        visible = _show_teeth(models, jaws, roots.whole_tooth_models.keys() - case.get_rooted_models().keys())
    else:
        visible = _show_teeth(models, jaws if view == "setup_with_roots" else (), models.keys() - setup_models.keys())
    measured = [models[fdi] for fdi in roots.cbct_teeth if models.get(fdi) in visible]
    estimate_map = colour_maps.UNCERTAINTY_MAP if view == "uncertainty" else colour_maps.PREDICTED_MAP
    apply_colour_maps(roots, {estimate_map: [model for model in visible if model not in measured], _CBCT_MAP: measured})


def _show_teeth(models: Mapping[int, Node], jaws: Collection[Jaw], hidden: Collection[int] = ()) -> list[Node]:
    visible = [model for fdi, model in models.items() if get_jaw(fdi) in jaws and fdi not in hidden]
    for model in models.values():
        set_visible(model, model in visible)
    return visible


def _show_layers(result: ToothModels, role: str, jaws: Collection[Jaw]) -> list[Node]:
    models = result.get_layer_models(role)
    for jaw, model in models.items():
        set_visible(model, jaw in jaws)
    return [model for jaw, model in models.items() if jaw in jaws]


def _set_handles(transform: Node, model: Node | None) -> None:
    """Show translation and rotation handles at the centre of `model`, or hide them if it is None."""
    if model:
        transform.CreateDefaultDisplayNodes()
        transform.SetCenterOfTransformation(model.GetPolyData().GetCenter())
    if display := transform.GetDisplayNode():
        display.SetEditorScalingEnabled(False)
        display.SetEditorVisibility(bool(model))
