"""Defective files through the command line, which runs segmentation before assembly."""

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from reading_helpers import renumber_teeth, reverse_faces, scale_meshes

from orthoteeth.anatomy.numbering import get_contralateral
from orthoteeth.anatomy.synthetic_scan import build_synthetic_scan
from orthoteeth.cli.main import main
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.io.writing import write_stl
from orthoteeth.networks import tensors


def make_mesh_writer(change):
    def write(directory, teeth):
        for name, mesh in change(teeth).items():
            write_stl(directory / f"{name}.stl", mesh)

    return write


def make_truncated_writer(fraction):
    def write(directory, teeth):
        make_mesh_writer(dict)(directory, teeth)
        content = (directory / "16.stl").read_bytes()
        (directory / "16.stl").write_bytes(content[: int(fraction * len(content))])

    return write


def make_volume_writer(voxels):
    return lambda directory, _: sitk.WriteImage(sitk.GetImageFromArray(voxels), str(directory / "cbct.nii.gz"))


def make_subset_writer(*numbers):
    return make_mesh_writer(lambda teeth: {fdi: teeth[fdi] for fdi in numbers})


UNUSABLE = {
    "mirrored": (make_mesh_writer(lambda teeth: renumber_teeth(teeth, get_contralateral)), "--mirrored"),
    "a number twice": (make_mesh_writer(lambda teeth: teeth | {"16 new": teeth[26]}), "same tooth number"),
    "two teeth in a file": (
        make_mesh_writer(lambda teeth: teeth | {16: merge_meshes([teeth[16], teeth[26]])}),
        "used for two teeth",
    ),
    "a tooth twice": (make_mesh_writer(lambda teeth: teeth | {18: teeth[17]}), "one tooth under two numbers"),
    "metres": (make_mesh_writer(lambda teeth: scale_meshes(teeth, 0.001)), "--units m)"),
    "inches": (make_mesh_writer(lambda teeth: scale_meshes(teeth, 1 / 25.4)), "--units inch"),
    "centimetres": (make_mesh_writer(lambda teeth: scale_meshes(teeth, 0.1)), "--units cm"),
    "micrometres": (make_mesh_writer(lambda teeth: scale_meshes(teeth, 1000)), "--units um"),
    "not finite": (
        make_mesh_writer(lambda teeth: teeth | {16: Mesh(teeth[16].points * np.nan, teeth[16].faces)}),
        "not finite",
    ),
    "empty": (make_truncated_writer(0), "16.stl is empty"),
    "truncated": (make_truncated_writer(0.5), "16.stl is truncated"),
    "one tooth": (make_subset_writer(16), "Too few teeth"),
    "three teeth": (make_subset_writer(11, 12, 21), "Too few teeth"),
    "intensities": (
        make_volume_writer(np.random.default_rng(0).integers(0, 2000, (30, 30, 30), np.int16)),
        "intensities",
    ),
    "no labels": (make_volume_writer(np.zeros((30, 30, 30), np.uint8)), "empty"),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_unusable_input_exits_with_2_names_its_cause_and_writes_nothing(tmp_path, patient, capsys, kind):
    write, cause = UNUSABLE[kind]
    write(tmp_path, {fdi: mesh for fdi, mesh in patient.meshes.items() if fdi < 30})
    assert main(["arrange", str(tmp_path), "-o", str(tmp_path / "result")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "result").exists()


def test_gpu_memory_fallback_is_reported_without_the_patient_name(tmp_path, patient, monkeypatch):
    """The GPU is a mock. Each of the three networks falls back to the CPU."""
    move, refused = torch.nn.Module.to, set()

    def move_or_fail(network, device, *others, **options):
        if "cuda" in str(device):
            refused.add(type(network))
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")
        return move(network, device, *others, **options)

    monkeypatch.setattr(tensors, "_is_cuda_usable", lambda: True)
    monkeypatch.setattr(torch.nn.Module, "to", move_or_fail)
    directory, result = tmp_path / "Zoë Müller", tmp_path / "result"
    directory.mkdir()
    write_stl(directory / "Zoë Müller lower.STL", reverse_faces(build_synthetic_scan(patient, "lower")))
    write_stl(directory / "Zoë Müller gingiva.STL", patient.meshes[16])
    assert main(["arrange", str(directory), "--roots", "--report", "-o", str(result)]) == 0
    assert len(refused) == 3 and len([*result.glob("roots/*.stl")]) == 14
    report = (result / "report.html").read_text("utf-8")
    assert "The GPU ran out of memory, so the CPU did the work" in report
    assert "Left out, as gum" in report and "Müller" not in report + (result / "orthoteeth.json").read_text("utf-8")
