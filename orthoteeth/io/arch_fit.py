"""Fits a typical dental arch to the numbered teeth of one jaw, in any pose, and scores the agreement."""

from collections.abc import Mapping

import numpy as np

from orthoteeth.anatomy.jaw_frame import estimate_occlusal_direction, get_occlusal_sign, get_typical_centre
from orthoteeth.anatomy.numbering import ROWS, Jaw, get_tooth_position, get_tooth_type, select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array, fit_rigid, invert_pose, normalize_vectors, transform_points

UNJUDGED_COST = 6.0  # of a tooth whose position gives no evidence; a correctly numbered one costs about 2

# Median areas of scanned crowns in mm², by tooth type. Whole teeth have about the same proportions.
_AREAS = np.array([158, 112, 132, 148, 130, 214, 183, 150, 90, 100, 123, 125, 125, 214, 182, 160])
_CUSP_DEPTH_MM = 3.0


class ArchFit:
    """A robust similarity fit of the typical arch to the centres of one jaw's teeth.

    Attributes:
        teeth: The FDI numbers, from the patient's right to the left.
        frame: The (4, 4) pose of the arch. Its z axis is superior, unless the numbers are mirrored.
        centres: The teeth's centres (n, 3) in that frame.
        typical: The typical centres (n, 3) in that frame, multiplied by `scale`.
    """

    def __init__(self, meshes: Mapping[int, Mesh], jaw: Jaw) -> None:
        self.jaw = jaw
        self.teeth = select_row(meshes, jaw)
        self.meshes = [meshes[fdi] for fdi in self.teeth]
        self.types = list(map(get_tooth_type, self.teeth))
        typical = np.array([get_typical_centre(fdi) for fdi in self.teeth])
        centres = np.array([mesh.centre for mesh in self.meshes])
        self.steps, self.typical_steps = np.linalg.norm(np.diff([centres, typical], axis=1), axis=2)
        self.scale = np.clip(np.median(self.steps / self.typical_steps), 0.9, 1.1)
        self.typical = typical * self.scale
        weights = np.ones(len(self.teeth))
        for _ in range(4):
            self.frame = fit_rigid(self.typical, centres, weights)
            weights = 1 / (1 + ((transform_points(self.frame, self.typical) - centres) ** 2).sum(1) / 4.0**2)
        self.centres = transform_points(invert_pose(self.frame), centres)
        self.occlusal = self.frame[:3, 2] * get_occlusal_sign(self.teeth[0])

    @property
    def is_curved(self) -> bool:
        """Whether the teeth define a plane. A straight run leaves the rotation about its line undetermined."""
        spreads = [np.linalg.svd(points - points.mean(0))[1][1] for points in (self.typical, self.centres)]
        return bool(min(spreads) > np.sqrt(len(self.teeth)))

    def compute_cost(self) -> float:
        """Return a heavy-tailed negative log likelihood of the teeth's positions, spacing and relative areas."""
        offsets = np.linalg.norm(self.centres - self.typical, axis=1)
        step_errors = self.steps - self.scale * self.typical_steps
        sizes = np.log([mesh.areas.sum() for mesh in self.meshes] / _AREAS[self.types])
        residuals = np.r_[offsets / 3.0, step_errors / 1.5, (sizes - np.median(sizes)) / 0.2]
        return 2 * np.log1p(residuals**2).sum()

    def measure_teeth(self) -> Array | None:
        """Return the result of `_measure_tooth` for each tooth (n, 4), or None if the occlusal direction is unknown."""
        direction = np.mean([estimate_occlusal_direction(mesh) for mesh in self.meshes], axis=0)
        if np.linalg.norm(direction) < 0.5 and not self.is_curved:
            return None
        direction = normalize_vectors(direction if np.linalg.norm(direction) >= 0.5 else self.occlusal)
        return np.array([_measure_tooth(mesh, direction) for mesh in self.meshes])

    def score_orientation(self) -> float:
        """Return about 1 if the crowns point in the frame's occlusal direction, and about -1 if they point away.

        An open crown points away from its opening. A closed anterior tooth, with or without its root, is wide
        mesiodistally at its incisal end and wide buccolingually at the other end.
        """
        votes = []
        tangents = normalize_vectors(np.gradient(self.typical, axis=0)) @ self.frame[:3, :3].T
        for fdi, mesh, tangent in zip(self.teeth, self.meshes, tangents, strict=True):
            weights = mesh.areas / mesh.areas.sum()
            mean_normal = mesh.total_area_vector / mesh.areas.sum()
            if np.linalg.norm(mean_normal) > 0.15:
                votes.append(normalize_vectors(mean_normal) @ self.occlusal)
            elif get_tooth_position(fdi) <= 3:
                x, y, z = [tangent, np.cross(self.occlusal, tangent), self.occlusal] @ (
                    mesh.face_centres - mesh.centre
                ).T
                z = z / np.sqrt(weights @ z**2)
                width, depth = ((each - z * (weights @ (each * z))) ** 2 for each in (x, y))  # about the inclined axis
                contrast = width / (weights @ width) - depth / (weights @ depth)
                votes.append(np.clip(2.5 * weights @ (z * contrast), -1, 1))
        return float(np.mean(votes)) if len(votes) > 2 else 0.0


def compute_layout_cost(meshes: Mapping[int, Mesh]) -> float:
    """Return the sum of `ArchFit.compute_cost` over both jaws, for teeth with these FDI numbers."""
    counts = {jaw: len(select_row(meshes, jaw)) for jaw in ROWS}
    return sum(ArchFit(meshes, jaw).compute_cost() if counts[jaw] > 2 else UNJUDGED_COST * counts[jaw] for jaw in ROWS)


def _measure_tooth(mesh: Mesh, occlusal: Array) -> tuple[float, float, float, float]:
    """Return the thickness, width, length and taper of a crown or a whole tooth.

    Thickness and width are the principal standard deviations of the cusp region, seen along `occlusal`. Taper is
    the cross-section near the apical end as a fraction of that at mid-height.
    """
    heights, projected_areas = mesh.face_centres @ occlusal, mesh.area_vectors @ occlusal
    depths = heights.max() - heights
    cusp = np.flatnonzero(depths < _CUSP_DEPTH_MM)
    projected = np.linalg.svd(occlusal[None])[2][1:] @ mesh.face_centres.take(cusp, axis=0).T
    variances = np.linalg.eigvalsh(np.cov(projected, aweights=mesh.areas[cusp] + 1e-9, ddof=0))
    thickness, width = np.sqrt(variances.clip(0.01))
    apical, middle = (np.abs(projected_areas @ (depths > fraction * depths.max())) for fraction in (0.85, 0.4))
    return thickness, width, depths.max(), apical / max(middle, 1e-9)
