"""Surface extraction from label maps. Labels are run-length encoded, so that the cost follows their surface area."""

import numpy as np
from scipy import ndimage
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import run_filter, to_mesh
from orthoteeth.geometry.rigid import Array

_MAX_TOOTH_MM3 = 2500.0
_MAX_ROW_MM3 = 25_000.0  # all teeth of a jaw in one label; a larger label is bone
_MAX_SPECK_MM3 = 20.0
_TOOTH_CELL_MM, _BONE_CELL_MM, _ISLAND_CELL_MM = 0.31, 0.65, 1.5  # finer voxels are pooled into cells up to this size
_MIN_CELL_COUNT = 8000  # of a label after pooling, whatever the unit of its spacing
_BLUR_VOXELS = 1.0
_SHARPENING_GAIN = 3.75  # cancels the mean shortening of whole teeth for voxels of 0.1 to 0.5 mm
_MAX_BOX_CELLS, _MAX_CELLS_PER_VOXEL = 200_000, 200  # a bounding box is coarsened if it exceeds both
_MARGIN_CELLS = 3
_MAX_CHANGE_RATE = 0.3  # the fraction of neighbouring voxels that may differ in a label map
_SLAB_VOXELS = 1 << 22

type Runs = Array  # (n, 4): for each run along i, its k, j, first i and last i


def encode_runs(labels: Array) -> dict[int, Runs] | None:
    """Return the runs of each nonzero value of an array indexed (k, j, i), or None if the values are not labels."""
    rows = np.rint(labels[::4, ::4].astype(np.float32))
    if not np.isfinite(rows).all() or np.count_nonzero(np.diff(rows)) > _MAX_CHANGE_RATE * rows.size:
        return None
    depth, height, width = labels.shape
    slab_depth = max(_SLAB_VOXELS // (height * width), 1)
    slab_runs = [np.empty((0, 5), np.int32)]
    for offset in range(0, depth, slab_depth):
        flat = original = labels[offset : offset + slab_depth].reshape(-1)
        if not flat.any():
            continue
        if flat.dtype.kind == "f":
            flat = np.rint(original)
            if not np.isfinite(original).all() or np.abs(original - flat).max() > 0.01:
                return None
        is_start = np.r_[True, flat[1:] != flat[:-1]]
        is_start[::width] = True
        starts = np.flatnonzero(is_start)
        values, lengths = flat[starts], np.diff(starts, append=len(flat))
        if values.min() < 0 or int(values.max()) >= 2**16:
            return None
        k, j, i = np.unravel_index(starts, (slab_depth, height, width))
        slab_runs.append(np.c_[offset + k, j, i, i + lengths - 1, values.astype(int)][values != 0].astype(np.int32))
    runs = np.vstack(slab_runs)
    runs = runs[np.argsort(runs[:, 4].astype(np.uint16), kind="stable")]
    values, starts = np.unique(runs[:, 4], return_index=True)
    return dict(zip(values.tolist(), np.split(runs[:, :4], starts)[1:], strict=True))


def extract_label_surface(labels: Array, runs: Runs, spacing: Array) -> Mesh:
    """Return one label's surface in (i, j, k) coordinates. `spacing` is in millimetres, in (k, j, i) order.

    Teeth are filled and smoothed. Bone is not, which preserves its thin plates.
    """
    runs = _remove_specks(runs, spacing)
    voxel_count = _get_run_lengths(runs).sum()
    is_bone = voxel_count * spacing.prod() > _MAX_ROW_MM3
    max_step = max(int(np.cbrt(voxel_count / _MIN_CELL_COUNT)), 1)
    step = _limit_step(runs, np.minimum((_BONE_CELL_MM if is_bone else _TOOTH_CELL_MM) // spacing, max_step))
    counts, corner = _pool_runs(runs, step)
    field = counts / np.float32(step.prod())
    if not is_bone:
        inside = field >= 0.5
        filled = _fill_cavities(inside, _sample_labels(labels, corner, step, field.shape))
        if (filled != inside).any():  # the cavity's wall has partly filled cells
            field[ndimage.maximum_filter(filled != inside, 3) & filled] = 1
        field = ndimage.gaussian_filter(field, _BLUR_VOXELS / step, truncate=3)
        # Blurring shortens cusps and apices, and an unsharp mask restores them. Thick slices lengthen them already.
        gain = _SHARPENING_GAIN * spacing.min() / spacing.max()
        field += gain * (field - ndimage.gaussian_filter(field, _BLUR_VOXELS / step, truncate=3))
    image, contour = vtkImageData(), vtkFlyingEdges3D()
    image.SetDimensions(field.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(field.ravel()))
    contour.SetValue(0, 0.499)  # a pooled cell can be exactly 0.5, which would give degenerate triangles
    contour.ComputeNormalsOff()
    mesh = to_mesh(run_filter(contour, image))
    return Mesh(mesh.points * step[::-1] + (corner + (step - 1) / 2)[::-1], mesh.faces)


def _get_run_lengths(runs: Runs) -> Array:
    return runs[:, 3].astype(np.int64) - runs[:, 2] + 1


def _limit_step(runs: Runs, step: Array) -> Array:
    """Increase `step` for a label that is scattered over a large box, so that memory follows its voxel count."""
    max_cells = max(_MAX_BOX_CELLS, _MAX_CELLS_PER_VOXEL * _get_run_lengths(runs).sum())
    box_voxels = np.prod(runs[:, [0, 1, 3]].max(0) - runs[:, :3].min(0) + 1.0)
    return np.maximum(step, np.ceil(np.cbrt(box_voxels / max_cells))).astype(int)


def _pool_runs(runs: Runs, step: Array) -> tuple[Array, Array]:
    """Return the voxel count in each cell of `step` voxels in a box around the runs, and the box's first voxel."""
    corner = runs[:, :3].min(0) - _MARGIN_CELLS * step
    k, j, first, last = (runs - corner[[0, 1, 2, 2]]).T
    k, j, stride = k // step[0], j // step[1], step[2]
    changes = np.zeros(np.array([k.max(), j.max(), last.max() // stride]) + _MARGIN_CELLS + 1, np.int32)
    for i, sign in ((first, 1), (last + 1, -1)):
        cell = np.ravel_multi_index((k, j, i // stride), changes.shape)
        np.add.at(changes.reshape(-1), cell, (sign * (stride - i % stride)).astype(np.int32))
        np.add.at(changes.reshape(-1), cell + 1, (sign * (i % stride)).astype(np.int32))
    return changes.cumsum(2, np.int32, out=changes).astype(np.float32), corner


def _remove_specks(runs: Runs, spacing: Array) -> Runs:
    """Remove small islands, which could make a tooth's bounding box as large as the volume."""
    step = _limit_step(runs, np.minimum(np.round(_ISLAND_CELL_MM / spacing), 20))
    counts, corner = _pool_runs(runs, step)
    islands = ndimage.label(counts, np.ones((3, 3, 3)))[0][tuple(((runs[:, :3] - corner) // step).T)]
    sizes = np.bincount(islands, _get_run_lengths(runs)) * spacing.prod()
    min_size = min(0.1 * sizes.max(), np.inf if sizes.sum() < _MAX_TOOTH_MM3 else _MAX_SPECK_MM3)
    return runs[sizes[islands] >= min_size]


def _sample_labels(labels: Array, corner: Array, step: Array, shape: tuple[int, ...]) -> Array:
    """Return the label at the centre of each cell, and 0 outside the volume."""
    first = corner + step // 2
    skipped = np.maximum(-(first // step), 0)
    inside = labels[tuple(map(slice, first + skipped * step, first + step * shape, step))]
    samples = np.zeros(shape, np.int32)
    samples[tuple(map(slice, skipped, skipped + inside.shape))] = inside.round()
    return samples


def _fill_cavities(mask: Array, labels: Array) -> Array:
    """Add to `mask` its closed cavities, and any smaller label that it almost encloses, such as its pulp."""
    own = labels.max() + 1
    flat = np.where(mask, own, labels).ravel()
    face_counts, shared_counts = np.zeros((2, own + 1))
    for stride in (1, mask.shape[2], mask[0].size):
        first = np.flatnonzero(flat[stride:] != flat[:-stride])
        label, neighbour = flat[np.r_[first, first + stride]], flat[np.r_[first + stride, first]]
        face_counts += np.bincount(label, minlength=own + 1)
        shared_counts += np.bincount(label[neighbour == own], minlength=own + 1)
    is_enclosed = (shared_counts > 0.75 * face_counts) & (2 * np.bincount(flat, minlength=own + 1) < mask.sum())
    outside = ndimage.label(~(mask | is_enclosed.take(flat).reshape(mask.shape)))[0]
    return outside != outside[0, 0, 0]
