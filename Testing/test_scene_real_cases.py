"""Both jobs through both Logics, on real scans that Slicer's own readers load."""

import numpy as np
import pytest
from scene_inputs import get_world_points, move_to_folder
from scipy.spatial import KDTree
from shared_data import needs_data

from orthoteeth.io.reading import read_dentition
from orthoteeth.scene import nodes
from training.datasets import DATA_DIRECTORY


@needs_data
@pytest.mark.parametrize("name", ["bites/bite-0", "scans/003-upper.vtp", "whole-teeth/fulljaw"])
def test_a_real_case_is_arranged_and_given_roots(application, arrangement, inpainting, name):
    path, load = DATA_DIRECTORY / name, application.logics["Models"].AddModel
    case = arrangement.select(
        move_to_folder([load(str(file)) for file in path.iterdir()]) if path.is_dir() else load(str(path))
    )
    (setup,) = arrangement.arrange().wait()
    roots = inpainting.inpaint().wait()
    meshes = read_dentition([path]).meshes
    rootless = {fdi for note in roots.notes if note.code == "no_reliable_axis" for fdi in note.teeth}
    assert rootless <= {18, 28}  # The third molars of scan 003 have barely erupted.
    assert setup.models.keys() == meshes.keys()
    assert roots.whole_tooth_models.keys() == case.get_setup_root_models().keys() == meshes.keys() - rootless
    shifts = []
    for fdi, mesh in meshes.items():
        assert np.allclose(nodes.get_mesh(setup.models[fdi]).centre, mesh.centre, atol=1e-3)
        if fdi in rootless:
            continue
        assert not len(nodes.get_mesh(roots.models[fdi]).boundary)
        moved = get_world_points(setup.models[fdi])
        assert np.quantile(KDTree(get_world_points(roots.models[fdi])).query(moved)[0], 0.2) < 1e-3
        shifts.append(np.linalg.norm(moved - nodes.get_mesh(setup.models[fdi]).points, axis=1).mean())
    assert 0.1 < np.mean(shifts) < 4
    assert setup.get_table_node("root_check").GetNumberOfRows() > 5
