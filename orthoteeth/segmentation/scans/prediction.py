"""Runs the networks on a scan: detects its crowns, estimates its pose, and labels each point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
import torch
from scipy.spatial import KDTree

from orthoteeth.anatomy.jaw_frame import get_typical_centre
from orthoteeth.geometry.cloud import PointCloud, group_by_voxel
from orthoteeth.geometry.rigid import (
    Array,
    compute_rotation_angles,
    invert_pose,
    make_pose,
    normalize_vectors,
    to_rotation_matrix,
    transform_points,
)
from orthoteeth.networks.tensors import to_array
from orthoteeth.progress import Progress
from orthoteeth.segmentation.scans.graph import COARSE_SPACING_MM, FINE_SPACING_MM, SurfaceGraph
from orthoteeth.segmentation.scans.inputs import GraphTensors, LabellerInput
from orthoteeth.segmentation.scans.network import ScanNetworks, get_slot_numbers
from orthoteeth.threads import map_in_threads

_GUM_MARGIN_MM = 4.0  # The labeller sees this much of the gum around the crowns.
_MIN_CROWN_AREA_MM2 = 100.0
_OUTWARD_AREA_MM2 = 1000.0  # An inside-out scan never shows this much crown area.
_MAX_RADIUS_MM = 60.0  # Anything farther from the median of the crowns is debris.
_MIN_CONFIDENCE = 0.55  # mean probability of the points' best slots: about 0.98 for a full arch
_MIN_SLOT_CONFIDENCE, _MIN_ARCH_SLOT_COUNT, _MIN_SLOT_AREA_MM2 = 0.9, 11, 25.0  # of an unambiguous arch
_VIEW_COUNT = 4
_MAX_GPU_BATCH_POINTS = 200_000  # The bundled labeller's tensors take about 2.5 kB for each point.
_MIRROR = np.diag([-1.0, 1, 1, 1])

type View = tuple[SurfaceGraph, Array]  # a graph, and a matrix that poses and may mirror it


@dataclass(frozen=True)
class PointPrediction:
    """The labeller's output for the points of all views, in the scan's coordinates."""

    cloud: PointCloud
    views: Array  # the index of each point's view
    tooth: Array  # probability of tooth against gum
    upper: Array  # logit of the upper jaw
    slots: Array  # (points, 16) probabilities
    centres: Array  # of each point's tooth
    frame: Array  # to the canonical pose: teeth along +z, incisors toward -y, slots counted toward +x
    inside_out: bool = False
    detected_area_mm2: float = 0.0  # what the detector takes for crowns

    @property
    def crown_areas(self) -> Array:
        """The crown area that each point represents."""
        return self.cloud.areas * (self.tooth > 0.5)

    def moved(self, matrix: Array) -> "PointPrediction":
        """Return the prediction for the scan under the 4 x 4 rigid `matrix`."""
        centres, frame = transform_points(matrix, self.centres), self.frame @ invert_pose(matrix)
        return replace(self, cloud=self.cloud.moved(matrix), centres=centres, frame=frame)


@torch.inference_mode()
def predict_points(
    networks: ScanNetworks, dense: PointCloud, device: torch.device, progress: Progress
) -> PointPrediction | None:
    """Return the prediction, with outward normals, or None if the cloud has no row of crowns."""
    progress(0, "Looking for crowns")
    networks, voxels = networks.to(device), group_by_voxel(dense.points, FINE_SPACING_MM)
    fine = dense.average_groups(voxels)
    coarse = SurfaceGraph.from_cloud(fine.downsample(COARSE_SPACING_MM), COARSE_SPACING_MM)
    orientations = [_detect_crowns(networks, coarse, device)]
    if _measure_confident_area(orientations[0]) < _OUTWARD_AREA_MM2:
        orientations.append(_detect_crowns(networks, coarse.flip_normals(), device))
    cloud, probabilities = max(orientations, key=_measure_confident_area)
    inside_out = cloud is not coarse.cloud
    if inside_out:
        dense, fine = replace(dense, normals=-dense.normals), replace(fine, normals=-fine.normals)
    crowns = cloud.select_points(probabilities > 0.5)
    if len(crowns.areas):
        radii = np.linalg.norm(crowns.points - np.median(crowns.points, axis=0), axis=1)
        crowns = crowns.select_points(radii < _MAX_RADIUS_MM)
    if crowns.areas.sum() < _MIN_CROWN_AREA_MM2:
        return None

    progress(0.2, "Finding the jaw's pose")
    graph = SurfaceGraph.from_cloud(fine.select_points(_find_near_points(fine, crowns.points)), FINE_SPACING_MM)
    prediction = _estimate_pose(networks, graph, crowns, device)
    if prediction is None:
        return None

    progress(0.5, "Telling the teeth apart")
    seeds = prediction.cloud.select_points(prediction.tooth > 0.3).downsample(COARSE_SPACING_MM).points
    near = dense.select_points(_find_near_points(fine, np.vstack([seeds, crowns.points])).take(voxels))
    graphs = map_in_threads(lambda index: _build_view_graph(near, index), range(_VIEW_COUNT))
    views = [(graph, np.linalg.matrix_power(_MIRROR, index) @ prediction.frame) for index, graph in graphs.items()]
    prediction = _predict_views(networks, views, device)
    if prediction.crown_areas @ prediction.slots.max(1) <= _MIN_CONFIDENCE * prediction.crown_areas.sum():
        return None
    return replace(prediction, inside_out=inside_out, detected_area_mm2=cloud.areas[probabilities > 0.7].sum())


def _estimate_pose(
    networks: ScanNetworks, graph: SurfaceGraph, crowns: PointCloud, device: torch.device
) -> PointPrediction | None:
    """Return a prediction whose `frame` has settled, or None if the labeller finds no crowns.

    One pass suffices for an unambiguous arch that confirms the heading of its opening. Otherwise it tries four.
    """
    occlusal = normalize_vectors(crowns.areas @ crowns.normals)
    frame = _build_frame(np.cross(occlusal, np.eye(3)[np.abs(occlusal).argmin()]), occlusal, crowns.centre)
    opening_frame = _rotate_heading(frame, np.pi / 2 - _find_opening_angle(crowns.moved(frame)))
    prediction = _align_heading(_predict_views(networks, [(graph, opening_frame)], device))
    if _is_unambiguous_arch(prediction) and _measure_angle_deg(prediction.frame, opening_frame) < 12:
        return prediction
    prediction = _predict_views(networks, [(graph, _rotate_heading(frame, i * np.pi / 2)) for i in range(4)], device)
    for _ in range(3):
        if prediction.crown_areas.sum() < _MIN_CROWN_AREA_MM2:
            return None
        frame = prediction.frame
        prediction = _align_heading(_predict_views(networks, [(graph, frame), (graph, _MIRROR @ frame)], device))
        if _measure_angle_deg(prediction.frame, frame) < 12:
            break
    return prediction


def _is_unambiguous_arch(prediction: PointPrediction) -> bool:
    """Return whether most slots have a crown, and each of those crowns has a confident slot."""
    slots, areas = prediction.slots.argmax(1), prediction.crown_areas
    slot_areas, confident_areas = np.bincount(slots, areas), np.bincount(slots, areas * prediction.slots.max(1))
    is_occupied = slot_areas > _MIN_SLOT_AREA_MM2
    is_confident = confident_areas > _MIN_SLOT_CONFIDENCE * slot_areas
    return bool(is_occupied.sum() >= _MIN_ARCH_SLOT_COUNT and is_confident[is_occupied].all())


def _find_opening_angle(crowns: PointCloud) -> float:
    """Return the angle about z, from +x, in which the least crown area lies: the open end of an arch."""
    candidates = np.radians(np.arange(0, 360, 5))
    angles = np.arctan2(crowns.points[:, 1], crowns.points[:, 0])
    return candidates[(np.exp(4 * np.cos(candidates[:, None] - angles)) @ crowns.areas).argmin()]


def _rotate_heading(frame: Array, angle: float) -> Array:
    return make_pose(to_rotation_matrix([0, 0, angle]), 0) @ frame


def _measure_angle_deg(first: Array, second: Array) -> float:
    return float(np.degrees(compute_rotation_angles(first[:3, :3] @ second[:3, :3].T)))


def _build_view_graph(dense: PointCloud, index: int) -> SurfaceGraph:
    """Resample `dense` on a voxel grid of its own, so that the views locate a boundary more finely than any one."""
    rotation = to_rotation_matrix(np.array([0.5, 0.3, 0.7]) * index)
    voxels = group_by_voxel((rotation @ dense.points.T).T, FINE_SPACING_MM)
    return SurfaceGraph.from_cloud(dense.average_groups(voxels), FINE_SPACING_MM)


def _detect_crowns(networks: ScanNetworks, graph: SurfaceGraph, device: torch.device) -> tuple[PointCloud, Array]:
    """Return the cloud and its crown probabilities, averaged over neighbours to suppress isolated points."""
    logits = networks.scout(GraphTensors.from_graph(graph, device))
    return graph.cloud, graph.mean_operator @ to_array(logits.sigmoid())


def _measure_confident_area(detection: tuple[PointCloud, Array]) -> float:
    return float(detection[0].areas @ (detection[1] > 0.8))


def _find_near_points(cloud: PointCloud, seeds: Array) -> Array:
    """Return a mask of the points of `cloud` within the gum margin of `seeds`."""
    return np.isfinite(KDTree(seeds, balanced_tree=False).query(cloud.points, distance_upper_bound=_GUM_MARGIN_MM)[0])


def _build_frame(posterior: Array, occlusal: Array, centre: Array) -> Array:
    lateral = normalize_vectors(np.cross(posterior, occlusal))
    axes = np.array([lateral, np.cross(normalize_vectors(occlusal), lateral), normalize_vectors(occlusal)])
    return make_pose(axes, -axes @ centre)


def _align_heading(prediction: PointPrediction) -> PointPrediction:
    """Rotate the frame about its z axis, so that the slots lie as in a typical arch. Points are complex numbers."""
    typical = prediction.slots @ np.array([get_typical_centre(fdi) for fdi in get_slot_numbers("lower")]) @ [1, 1j, 0]
    centres, weights = transform_points(prediction.frame, prediction.centres) @ [1, 1j, 0], prediction.crown_areas
    angle = np.angle(np.vdot(weights * (centres - np.average(centres, weights=weights + 1e-9)), typical))
    return replace(prediction, frame=_rotate_heading(prediction.frame, angle))


def _predict_views(networks: ScanNetworks, views: Sequence[View], device: torch.device) -> PointPrediction:
    """Concatenate the predictions for `views`."""
    # A GPU runs the views as one batch. On a CPU one view at a time is faster, because it stays in the cache.
    point_count = max(len(graph.weights) for graph, _ in views)
    batch_size = 1 if device.type == "cpu" else max(1, _MAX_GPU_BATCH_POINTS // point_count)
    outputs = [output for batch in batched(views, batch_size) for output in _run_labeller(networks, batch, device)]
    results = []
    for (graph, matrix), output in zip(views, outputs, strict=True):
        cloud, axes = graph.cloud, matrix[:3, :3]
        tooth, upper, slots = output[:, 0], output[:, 1], output[:, 2:-9][:, :: 1 if np.linalg.det(axes) > 0 else -1]
        vectors = [vector @ axes for vector in np.split(output[:, -9:], 3, axis=1)]
        results.append((cloud.points, cloud.normals, cloud.areas / len(views), tooth, upper, slots, *vectors))
    columns = map(np.concatenate, zip(*results, strict=True))
    points, normals, areas, tooth, upper, slots, offset, posterior, occlusal = columns
    weights = areas * tooth**2 / (areas @ tooth**2 + 1e-30)
    frame = _build_frame(weights @ posterior, weights @ occlusal, weights @ points)
    indices = np.repeat(range(len(views)), [len(output) for output in outputs])
    return PointPrediction(PointCloud(points, normals, areas), indices, tooth, upper, slots, points + offset, frame)


def _run_labeller(networks: ScanNetworks, views: Sequence[View], device: torch.device) -> list[Array]:
    """Return each view's `LabellerOutput` as the columns of one array, with `tooth` and `slots` as probabilities."""
    graphs = [GraphTensors.from_graph(replace(g, cloud=g.cloud.moved(matrix)), device) for g, matrix in views]
    tooth, upper, slots, *vectors = networks.labeller(LabellerInput.from_graphs(graphs))
    columns = to_array(torch.column_stack([tooth.sigmoid(), upper, slots.softmax(1), *vectors]))
    return np.split(columns, np.cumsum([len(graph.points) for graph in graphs[:-1]], dtype=int))
