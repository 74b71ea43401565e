"""Training samples: a labelled jaw as the graphs and targets of the two networks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch.utils.data import Dataset

from orthoteeth.geometry.cloud import PointCloud, group_by_voxel
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, make_pose
from orthoteeth.segmentation.scans.graph import COARSE_SPACING_MM, DENSE_SPACING_MM, FINE_SPACING_MM, SurfaceGraph
from training.scans.augmentation import augment_jaw
from training.scans.casts import extract_surface
from training.scans.labelled_jaw import GUM, LabelledJaw

_CONVEXITY_FEATURE = 10  # the mean curvature at the third scale


@dataclass(frozen=True)
class ScanSample:
    """The inputs and targets for one jaw.

    Attributes:
        coarse_graph: The whole surface, for the crown detector.
        coarse_targets: (coarse points,) the fraction of each point's area that is tooth.
        fine_graph: The surface near the teeth and near some convex gum, for the labeller.
        fine_targets: (fine points,) the fraction of each point's area that is tooth.
        slots: (fine points,) the slot of each point that is on a tooth.
        centres: (16, 3) the centroid of each slot.
    """

    coarse_graph: SurfaceGraph
    coarse_targets: Array
    fine_graph: SurfaceGraph
    fine_targets: Array
    slots: Array
    centres: Array
    is_upper: bool

    @classmethod
    def from_jaw(cls, jaw: LabelledJaw, rng: Generator) -> "ScanSample":
        """Sample the surface on a voxel grid of random orientation."""
        rotation = make_pose(Rotation.random(random_state=rng).as_matrix(), 0)
        slots = np.unique(jaw.slots)
        clouds = [PointCloud.from_mesh(jaw.mesh.select_faces(jaw.slots == slot), DENSE_SPACING_MM) for slot in slots]
        dense = PointCloud(*(np.concatenate([getattr(c, name) for c in clouds]) for name in PointCloud.__match_args__))
        dense, slots = dense.moved(rotation), np.repeat(slots, [len(cloud.areas) for cloud in clouds])
        fine = dense.downsample(FINE_SPACING_MM)
        cells = group_by_voxel(dense.points, FINE_SPACING_MM) * (GUM + 1) + slots
        slot_areas = np.bincount(cells, dense.areas, len(fine.areas) * (GUM + 1)).reshape(-1, GUM + 1)[:, :GUM]
        coarse = fine.downsample(COARSE_SPACING_MM)
        coarse_targets = np.bincount(group_by_voxel(fine.points, COARSE_SPACING_MM), slot_areas.sum(1)) / coarse.areas
        coarse_graph = SurfaceGraph.from_cloud(coarse, COARSE_SPACING_MM)
        heights = coarse.points @ rotation[:3, 2]
        seeds = KDTree(coarse.points[_choose_seeds(coarse_graph, coarse_targets > 0.5, heights, rng)])
        is_near = np.isfinite(seeds.query(fine.points, distance_upper_bound=rng.uniform(2.5, 4.5))[0])
        fine, slot_areas = fine.select_points(is_near).moved(rotation.T), slot_areas[is_near]
        return cls(
            coarse_graph,
            coarse_targets.astype(np.float16),
            SurfaceGraph.from_cloud(fine, FINE_SPACING_MM),
            (slot_areas.sum(1) / fine.areas).astype(np.float16),
            slot_areas.argmax(1).astype(np.int8),
            jaw.centres[:GUM],
            jaw.jaw == "upper",
        )


@dataclass(frozen=True)
class AugmentedScans(Dataset[ScanSample]):
    """An unlimited set of samples. The index is the random seed."""

    jaws: Sequence[LabelledJaw]

    def __getitem__(self, index: int) -> ScanSample:
        rng = np.random.default_rng(index)
        jaw = self.jaws[int(rng.integers(len(self.jaws)))]
        sample = ScanSample.from_jaw(augment_jaw(jaw, rng) if rng.random() < 0.9 else jaw, rng)
        if rng.random() > 0.15:
            return sample
        # The detector must find no crowns on a scan that is inside out, or on another object.
        graph = sample.coarse_graph.flip_normals()
        if rng.random() < 0.15:
            cloud = PointCloud.from_mesh(build_non_dental_mesh(rng), FINE_SPACING_MM)
            graph = SurfaceGraph.from_cloud(cloud.downsample(COARSE_SPACING_MM), COARSE_SPACING_MM)
        return replace(sample, coarse_graph=graph, coarse_targets=np.zeros(len(graph.weights), np.float16))


def build_non_dental_mesh(rng: Generator) -> Mesh:
    """Build a bumpy ball, box or ring of about a jaw's size."""
    x, y, z = np.abs(np.mgrid[-1:1:48j, -1:1:48j, -1:1:48j])
    exponent, ring_radius = rng.uniform(1.4, 8), rng.choice([0, 0.65])
    radii = np.abs(np.linalg.norm([x, y], exponent, axis=0) - ring_radius)
    mesh = extract_surface(0.95 - ring_radius - np.linalg.norm([radii, z], exponent, axis=0), np.zeros(3), 1 / 48)
    points, frequency = mesh.points * rng.uniform(15, 55, 3), rng.uniform(0.1, 0.6)
    waves = np.sin(points @ rng.normal(0, frequency, (3, 12)) + rng.uniform(0, 7, 12))
    waves = np.abs(waves) if rng.random() < 0.5 else waves
    return Mesh(points + waves @ rng.normal(0, rng.uniform(0, 0.1) / frequency, (12, 3)), mesh.faces)


def _choose_seeds(graph: SurfaceGraph, is_crown: Array, heights: Array, rng: Generator) -> Array:
    """Select the crowns, and the gum that the detector could mistake for crowns: what is convex, high and near."""
    points, convexity = graph.cloud.points, graph.curvatures[:, _CONVEXITY_FEATURE]
    distances = KDTree(points[is_crown]).query(points, distance_upper_bound=14)[0]
    is_convex = convexity > rng.uniform(0.6, 1.5) * np.median(convexity[is_crown])
    is_high = heights > np.quantile(heights[is_crown], 0.1) - rng.exponential(1.5)
    is_lump = is_convex & is_high & np.isfinite(distances) & (distances > 2.5)
    return is_crown | is_lump | (rng.random(len(points)) < 0.0005)
