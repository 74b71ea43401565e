"""Mesh files, parts and mesh defects for the tests of reading."""

import numpy as np
import vtk

from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.polydata import to_polydata
from orthoteeth.io.parts import Part

WRITERS = {
    ".stl": vtk.vtkSTLWriter,
    ".ply": vtk.vtkPLYWriter,
    ".obj": vtk.vtkOBJWriter,
    ".vtp": vtk.vtkXMLPolyDataWriter,
    ".vtk": vtk.vtkPolyDataWriter,
}


def write_mesh(path, surface, binary=True, header=None):
    writer = WRITERS[path.suffix.lower()]()
    writer.SetFileName(str(path))
    writer.SetInputData(surface)
    if hasattr(writer, "SetFileType"):
        writer.SetFileType(vtk.VTK_BINARY if binary else vtk.VTK_ASCII)
    if header:
        (writer.AddComment if path.suffix == ".ply" else writer.SetHeader)(header)
    writer.Write()
    return path


def write_meshes(directory, meshes, name="{}.stl", **options):
    directory.mkdir(parents=True, exist_ok=True)
    return [
        write_mesh(directory / name.format(number), to_polydata(mesh), **options) for number, mesh in meshes.items()
    ]


def make_parts(meshes, name="{}.stl"):
    return [Part(name.format(number), mesh) for number, mesh in meshes.items()]


def renumber_teeth(meshes, number):
    return {number(fdi): mesh for fdi, mesh in meshes.items()}


def make_labelled_surface(meshes, array):
    values = np.repeat([*meshes], [len(mesh.points) for mesh in meshes.values()])
    return to_polydata(merge_meshes(meshes.values()), {array: values.astype(np.float32)})


def duplicate_vertices(mesh):
    return Mesh(mesh.points[mesh.faces].reshape(-1, 3), np.arange(mesh.faces.size).reshape(-1, 3))


def reverse_faces(mesh):
    return Mesh(mesh.points, mesh.faces[:, ::-1])


def reverse_some_faces(mesh):
    return Mesh(mesh.points, np.where(np.arange(len(mesh.faces))[:, None] % 3, mesh.faces, mesh.faces[:, ::-1]))


def add_degenerate_faces(mesh):
    return Mesh(mesh.points, np.vstack([mesh.faces, [[0, 0, 1], [2, 2, 2]], mesh.faces[:5]]))


def add_speck(mesh):
    return merge_meshes([mesh, Mesh(mesh.centre + 30 + np.eye(3), np.array([[0, 1, 2]]))])


def scale_meshes(meshes, factor):
    return {fdi: Mesh(mesh.points * factor, mesh.faces) for fdi, mesh in meshes.items()}


def write_grouped_obj(path, meshes, keyword):
    lines, offset = [], 1
    for name, mesh in meshes.items():
        lines += [f"{keyword} {name}", *(f"v {x:.5f} {y:.5f} {z:.5f}" for x, y, z in mesh.points)]
        lines += [f"f {a} {b} {c}" for a, b, c in mesh.faces + offset]
        offset += len(mesh.points)
    path.write_text("\n".join(lines) + "\n")
    return path
