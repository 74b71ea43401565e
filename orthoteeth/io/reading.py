"""Finds a patient's input files, and reads them as parts or as a `Dentition`."""

import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.parallel import map_by_face_count
from orthoteeth.io.assembly import assemble_dentition
from orthoteeth.io.file_errors import check_file_size, convert_os_errors, convert_parse_errors, make_file_error
from orthoteeth.io.images import describe_3d_dicom, is_image
from orthoteeth.io.names import parse_jaw, parse_tooth_number
from orthoteeth.io.output_directory import RECORD_FILENAME, read_quality_flags
from orthoteeth.io.parts import Part
from orthoteeth.io.stl import STL_FACE
from orthoteeth.io.surfaces import read_surface
from orthoteeth.io.volumes import read_volume
from orthoteeth.io.vtk_files import MESH_SUFFIXES
from orthoteeth.messages import Message

MAX_BYTES = 2 << 30
MAX_FILES = 200
_VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
_OTHER_3D_SUFFIXES = (".dcm", ".3mf", ".glb", ".off", ".dxd", ".zip", ".7z", ".rar")
_SIDECAR_SUFFIXES = (".mtl", ".raw", ".zraw", ".raw.gz")  # files that a mesh or a header refers to
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx", "icon\r")
_SUBDIRECTORIES = ("teeth", "upper", "lower", "maxilla", "mandible", "scans")
_FORMATS = "STL, PLY, OBJ, VTP, VTK or .seg.vtm meshes, or a NIfTI, NRRD or MHA label map"


def read_dentition(
    paths: Sequence[Path],
    *,
    numbering: str = "auto",
    mirrored: bool = False,
    renumber: Mapping[int, int] | None = None,
    confirm: Collection[int] = (),
    units: str = "mm",
) -> Dentition:
    """Read one patient's numbered teeth. Raw scans and merged labels are not segmented.

    Args:
        paths: Any mix of files and directories.
        numbering: The input's scheme: "fdi", "universal", "totalsegmentator", or "auto" to detect it.
        mirrored: Whether to swap the numbers of left and right, after `renumber`.
        renumber: Replacements for numbers of the input, in its own scheme. A new number of 0 omits the part.
        confirm: The final FDI numbers of the teeth whose quality flags the user has checked.
        units: The unit of the input's coordinates: "mm", "cm", "m", "inch" or "um".

    Returns:
        The teeth in LPS millimetres. Teeth from a stored result keep their quality flags.

    Raises:
        InputError: A file is unusable, or the numbers or the anatomy are impossible.
    """
    parts = read_parts(paths)
    return assemble_dentition(parts, numbering, mirrored=mirrored, renumber=renumber, confirm=confirm, units=units)


def read_parts(paths: Sequence[Path], *, labels: bool = True) -> list[Part]:
    """Read all surfaces at `paths`. If `labels` is false, a labelled mesh is one part with its faces in file order."""
    files = list_input_files(paths)
    # Label maps are read one at a time, because of their memory.
    face_counts = {file: _estimate_face_count(file) for file in files if file.suffix.lower() in MESH_SUFFIXES}
    mesh_parts = map_by_face_count(lambda file: _read_file(file, labels), face_counts)
    parts = [part for file in files for part in mesh_parts.get(file) or _read_file(file, labels)]
    if files and not any(len(part.mesh.faces) for part in parts):
        raise make_file_error(files[0], "is empty: it holds no label or segment. Segment the teeth, and save it again.")
    return parts


def read_surface_mesh(path: Path) -> Mesh:
    """Read a mesh that needs no labels, such as a bite scan."""
    return merge_meshes(part.mesh for part in read_parts([path], labels=False))


def list_input_files(paths: Sequence[Path]) -> list[Path]:
    """Return the files that `read_parts` opens for `paths`, without duplicates."""
    files: dict[Path, Path] = {}
    for path in [path for path in map(Path, paths) if not _is_auxiliary(path)] or map(Path, paths):
        with convert_os_errors(path):
            files |= {file.resolve(): file for file in _expand_path(path)}
    if len(files) > MAX_FILES:
        raise InputError(f"{len(files)} files were given, and the limit is {MAX_FILES}. Give one patient's teeth.")
    return list(files.values())


def list_images(directory: Path) -> list[Path]:
    """Return the images that could be a panoramic, which excludes textures and the pictures of a result."""
    files = [entry for entry in sorted(directory.iterdir()) if entry.is_file() and not _is_auxiliary(entry)]
    mesh_stems = {file.stem for file in files if file.suffix.lower() in (".obj", ".ply")}
    images = [file for file in files if is_image(file) and file.stem not in mesh_stems]
    return [] if directory / RECORD_FILENAME in files else images


def contains_teeth(directory: Path) -> bool:
    """Return whether `directory` has files that `read_parts` would read."""
    return bool(_list_directory(directory))


def is_readable(path: Path) -> bool:
    """Return whether `path` has the suffix of a supported mesh, label map or archive."""
    return path.name.lower().endswith((*MESH_SUFFIXES, *_VOLUME_SUFFIXES, ".zip"))


def _expand_path(path: Path) -> list[Path]:
    if path.is_dir():
        if files := _list_directory(path):
            _check_no_jaw_is_skipped(path, files)
            return files
        raise _explain_unreadable(path, sorted(path.iterdir()), "holds no teeth.")
    if not path.is_file():
        raise make_file_error(path, "does not exist. Check the path.")
    if path.suffix.lower() == ".json" and path.with_suffix(".obj").is_file():
        return [path.with_suffix(".obj")]
    if not is_readable(path):
        if is_image(path) and not describe_3d_dicom(path):
            raise InputError(Message("image_as_teeth", path=str(path), formats=_FORMATS))
        raise _explain_unreadable(path, [path], "is not in a format that holds teeth.")
    return [path]


def _check_no_jaw_is_skipped(directory: Path, files: Sequence[Path]) -> None:
    """Raise an `InputError` if `files` are all named for one jaw, and the other jaw is in an entry that is not read."""
    jaws = {parse_jaw(str(file.relative_to(directory))) for file in files}
    for entry in directory.iterdir() if None not in jaws else ():
        may_be_3d = entry.is_dir() or entry.suffix.lower() in _OTHER_3D_SUFFIXES
        if may_be_3d and parse_jaw(entry.name) not in (None, *jaws) and not _is_auxiliary(entry):
            raise _explain_unreadable(entry, [entry], "seems to hold the other jaw, but would not be read.")


def _explain_unreadable(path: Path, files: Iterable[Path], problem: str) -> InputError:
    """Return an error that identifies the first 3D DICOM file among `files`, or else lists the supported formats."""
    for file in files:
        if description := describe_3d_dicom(file):
            return make_file_error(file, description)
    return make_file_error(path, f"{problem} Extract or export one patient's {_FORMATS}.")


def _list_directory(directory: Path) -> list[Path]:
    """Return the meshes and label maps, or else those in the usual subdirectories, or ZIP files."""
    entries = sorted(entry for entry in directory.iterdir() if not _is_auxiliary(entry))
    files = [entry for entry in entries if entry.is_file() and is_readable(entry) and not _is_archive(entry)]
    children = (entry for entry in entries if entry.is_dir() and entry.name.lower() in _SUBDIRECTORIES)
    files = files or [file for child in children for file in _list_directory(child)]
    return files or list(filter(_is_archive, entries))


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not _is_auxiliary(path)


def _read_archive(path: Path, labels: bool) -> list[Part]:
    """Read the shallowest directory level of a ZIP archive that has meshes or label maps."""
    with TemporaryDirectory() as temporary:
        problem = "is truncated, damaged or encrypted. Extract it, and give the files."
        with convert_parse_errors(path, problem, BadZipFile, EOFError, OSError, zlib.error), ZipFile(path) as archive:
            check_file_size(path, MAX_BYTES, sum(member.file_size + 4096 for member in archive.infolist()))
            archive.extractall(temporary)
        directories = [Path(temporary)]
        while directories:
            if files := [file for each in directories for file in _list_directory(each) if not _is_archive(file)]:
                return read_parts(files, labels=labels)
            children = (child for directory in directories for child in sorted(directory.iterdir()))
            directories = [child for child in children if child.is_dir() and not _is_auxiliary(child)]
        raise _explain_unreadable(path, sorted(Path(temporary).rglob("*")), "holds no teeth.")


def _is_auxiliary(path: Path) -> bool:
    """Return whether `path` is a system, hidden or sidecar file, which a shell's wildcard may include."""
    name = path.name.lower()
    is_hidden_or_sidecar = name.startswith((".", "~$")) or name.endswith(_SIDECAR_SUFFIXES)
    return name in _SYSTEM_FILES or (is_hidden_or_sidecar and path.is_file())


def _estimate_face_count(path: Path) -> int:
    with convert_os_errors(path):
        return path.stat().st_size // STL_FACE.itemsize


def _read_file(path: Path, labels: bool) -> list[Part]:
    flags = read_quality_flags(path)
    with convert_os_errors(path), path.open("rb") as file:
        if not file.read(1):
            raise make_file_error(path, "is empty. Copy or export it again.")
    check_file_size(path, MAX_BYTES)
    if _is_archive(path):
        return _read_archive(path, labels)
    parts = read_surface(path, labels=labels) if path.suffix.lower() in MESH_SUFFIXES else read_volume(path)
    if not flags:
        return parts
    return [replace(part, quality_flag=flags.get(part.value or parse_tooth_number(part.name) or 0)) for part in parts]
