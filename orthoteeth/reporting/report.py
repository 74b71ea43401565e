"""The content of the report for each kind of result. Jaws that are not in occlusion are never drawn together."""

from collections.abc import Mapping, Sequence
from itertools import product

from PIL import Image

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.numbering import Jaw
from orthoteeth.arrangement.plan import Plan
from orthoteeth.arrangement.result import Arrangement
from orthoteeth.comparison.result import Comparison, Movement
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.inpainting.result import Reconstruction, WholeTooth
from orthoteeth.messages import Message
from orthoteeth.reporting.colour_maps import DISTANCE_MAP, OCCLUSION_MAP, UNCERTAINTY_MAP, ColourMap
from orthoteeth.reporting.coloured_teeth import ColouredTeeth, Frames, colour_treatment, compute_view_frames, draw_view
from orthoteeth.reporting.colours import (
    CBCT_ROOT,
    FIRST_SCAN,
    GIVEN_OUTLINE,
    PREDICTED_ROOT,
    PROJECTED_OUTLINE,
    SECOND_SCAN,
    Colour,
)
from orthoteeth.reporting.html_report import FigureGrid, Report
from orthoteeth.reporting.overlay import RootOverlay
from orthoteeth.reporting.prescription import build_prescription
from orthoteeth.threads import map_in_threads
from orthoteeth.treatment.model import TreatmentModel


def build_setup_report(
    dentition: Dentition,
    arrangement: Arrangement,
    roots: Reconstruction | None = None,
    *,
    plan: Plan | None = None,
    treatment: TreatmentModel | None = None,
    attachments: Mapping[int, Mesh] = {},
    panoramic: RootOverlay | None = None,
) -> Report:
    """Build the report of the first setup of `arrangement`.

    Args:
        roots: Whole teeth before the setup.
        plan: The plan that produced the setup, whose choices the prescription lists.
        treatment: The model of that setup, which adds the gum and closes the crowns.
        attachments: Their meshes before treatment, which are drawn on the setup if there is a `treatment`.
        panoramic: The X-ray and outlines that guided `roots`.
    """
    setup = arrangement.setups[0]
    in_occlusion = bool(setup.occlusion)
    frames = compute_view_frames(dentition.meshes)
    shown = colour_treatment(dentition.meshes, setup.transforms, treatment, attachments)
    states = dict(zip(("Before", "Setup"), shown, strict=True))
    side_views: dict[str, Image.Image] = {}
    for name, teeth in states.items():
        side_views |= _draw_side_views([teeth], frames, in_occlusion, name)
    figures = [FigureGrid("From the side and the front", side_views, 3)]
    if in_occlusion:
        colours = {fdi: OCCLUSION_MAP(distances) for fdi, distances in setup.occlusion.items()}
        states["Contacts"] = ColouredTeeth.from_meshes(dentition.meshes, colours).moved(setup.transforms)
    keys = [(name, jaw) for jaw in frames for name in states]
    drawn = map_in_threads(lambda key: draw_view([states[key[0]]], key[1], key[1:], frames, key[0] != "Contacts"), keys)
    views = {f"{name}, {jaw}": image for (name, jaw), image in drawn.items()}
    initial_views = FigureGrid("Before treatment", {jaw.capitalize(): views[f"Before, {jaw}"] for jaw in frames}, 2)
    figures.append(FigureGrid("Biting surfaces", views, len(states), OCCLUSION_MAP if in_occlusion else None))
    if roots:
        before = ColouredTeeth.from_meshes(dentition.meshes) if treatment else states["Before"]
        views = _draw_side_views([before.add_roots(roots).moved(setup.transforms)], frames, in_occlusion)
        figures.append(FigureGrid("Roots in the setup", views, 3, _build_root_legend(roots)))
        figures += _draw_panoramic(roots, panoramic)
    notes = [*dentition.notes, *arrangement.notes, *(roots.notes if roots else ())]
    findings = setup.findings or [Message("report_no_findings")]
    tables = {**setup.tables, **(roots.tables if roots else {})}
    tables = dict(sorted(tables.items(), key=lambda item: item[0] != "space_analysis"))
    prescription = build_prescription(dentition, setup, plan)
    return Report("Proposed setup", findings, figures, tables, notes, prescription, initial_views)


def build_roots_report(dentition: Dentition, roots: Reconstruction, *, panoramic: RootOverlay | None = None) -> Report:
    frames = compute_view_frames(dentition.meshes)
    crowns = ColouredTeeth.from_meshes(dentition.meshes)
    views = _draw_side_views([crowns.add_roots(roots)], frames)
    figures = [FigureGrid("Whole teeth", views, 3, _build_root_legend(roots)), *_draw_panoramic(roots, panoramic)]
    if not all(tooth.has_cbct_root for tooth in roots.teeth.values()):
        views = _draw_side_views([crowns | _colour_by_point_data(roots.teeth, UNCERTAINTY_MAP)], frames)
        figures.append(FigureGrid("Uncertainty", views, 3, UNCERTAINTY_MAP))
    return Report("Roots", (), figures, roots.tables, [*roots.notes, *dentition.notes])


def build_comparison_report(comparison: Comparison) -> Report:
    frames = compute_view_frames({fdi: tooth.mesh for fdi, tooth in comparison.teeth.items()})
    views = _draw_side_views([_colour_by_point_data(comparison.teeth, DISTANCE_MAP)], frames)
    figures = [FigureGrid("Distance to the reference", views, 3, DISTANCE_MAP)]
    tables = dict(sorted(comparison.tables.items(), key=lambda item: item[0] != "means"))
    return Report("Comparison with CBCT", comparison.findings, figures, tables, comparison.notes)


def build_movement_report(before: Dentition, after: Dentition, movement: Movement) -> Report:
    frames = compute_view_frames(before.meshes)
    scans = {FIRST_SCAN: before.meshes, SECOND_SCAN: after.moved(movement.superimposition).meshes}
    layers = [ColouredTeeth.from_meshes(meshes, dict.fromkeys(meshes, colour)) for colour, meshes in scans.items()]
    views = {jaw.capitalize(): draw_view(layers, jaw, [jaw], frames) for jaw in frames}
    figures = [FigureGrid("Superimposed", views, 2, {"First scan": FIRST_SCAN, "Second scan": SECOND_SCAN})]
    figures.append(FigureGrid("From the side and the front", _draw_side_views(layers, frames), 3))
    return Report("Movement between two scans", movement.findings, figures, movement.tables, movement.notes)


def _draw_side_views(
    layers: Sequence[ColouredTeeth], frames: Frames, in_occlusion: bool = False, name: str = ""
) -> dict[str, Image.Image]:
    """Draw the right, front and left views, by caption: of both jaws if `in_occlusion`, and otherwise of each."""
    groups: dict[str, list[Jaw]] = {"": [*frames]} if in_occlusion else {jaw: [jaw] for jaw in frames}
    keys: list[tuple[str, str]] = list(product(groups, ("right", "front", "left")))
    drawn = map_in_threads(lambda key: draw_view(layers, key[1], groups[key[0]], frames), keys)
    return {", ".join(filter(None, (name, *key))).capitalize(): image for key, image in drawn.items()}


def _draw_panoramic(roots: Reconstruction, panoramic: RootOverlay | None) -> list[FigureGrid]:
    """Return the figure of `roots` over `panoramic`, or nothing if no outline guided a root."""
    if not panoramic or not roots.silhouettes:
        return []
    picture = {"Before treatment, with only the teeth shown": panoramic.draw_silhouettes(roots.silhouettes)}
    legend = {"Outline on the X-ray": GIVEN_OUTLINE, "Reconstructed tooth": PROJECTED_OUTLINE}
    return [FigureGrid("Roots over the panoramic", picture, 1, legend)]


def _colour_by_point_data(teeth: Mapping[int, WholeTooth], colour_map: ColourMap) -> ColouredTeeth:
    colours = {fdi: colour_map(tooth.point_data[colour_map.array]) for fdi, tooth in teeth.items()}
    return ColouredTeeth.from_meshes({fdi: tooth.mesh for fdi, tooth in teeth.items()}, colours)


def _build_root_legend(roots: Reconstruction) -> dict[str, Colour]:
    entries = {True: ("Root from the CBCT", CBCT_ROOT), False: ("Estimated root", PREDICTED_ROOT)}
    return dict(entries[tooth.has_cbct_root] for tooth in roots.teeth.values())
