"""The curve along which an aligner is cut from its model."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from orthoteeth.geometry.contours import trace_mesh_contours
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.mesh_topology import resample_loop
from orthoteeth.treatment.crowns import ClosedCrown

_OFFSET_MM = 2.0  # from the crowns
_SPACING_MM = 1.0
_SMOOTHING_MM = 1.5


def compute_trim_line(gum: Mesh, crowns: Sequence[ClosedCrown]) -> Array:
    """Compute a smooth closed curve (n, 3) on `gum` that encloses all `crowns`, about 2 mm beyond their gum lines."""
    necks = np.array([np.quantile(crown.gum_line, 0.5, axis=0) for crown in crowns])
    ridge = np.linspace(necks[:-1], necks[1:], 20).reshape(-1, 3)
    exposed = np.vstack([crown.mesh.points[crown.exposed][::6] for crown in crowns])
    distances = KDTree(exposed).query(gum.points, distance_upper_bound=2 * _OFFSET_MM)[0].clip(max=2 * _OFFSET_MM)
    # A band along the ridge carries the curve past any gap between two teeth.
    to_ridge = KDTree(ridge * [1, 1, 0.4]).query(gum.points * [1, 1, 0.4], distance_upper_bound=2 * _OFFSET_MM)[0]
    curves = trace_mesh_contours(gum, np.minimum(distances, to_ridge) - _OFFSET_MM)
    curve = resample_loop(max(curves, key=lambda c: np.ptp(c, axis=0).sum()), _SPACING_MM)
    tree = KDTree(gum.points, balanced_tree=False)
    for sigma in (_SMOOTHING_MM, _SMOOTHING_MM / 2):
        curve = ndimage.gaussian_filter1d(curve, sigma / _SPACING_MM, axis=0, mode="wrap")
        nearest = tree.query(curve)[1]
        normals = gum.vertex_normals[nearest]
        curve -= np.vecdot(curve - gum.points[nearest], normals)[:, None] * normals
    return curve
