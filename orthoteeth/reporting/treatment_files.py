"""The gum, the closed crowns and the printable models as files. docs/printing.md lists them."""

import json
from collections.abc import Mapping
from pathlib import Path

from orthoteeth.anatomy.numbering import select_row
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.io.writing import write_stl, write_teeth
from orthoteeth.progress import SILENT, Progress
from orthoteeth.treatment.model import TreatmentModel

_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def write_gingiva(directory: Path, model: TreatmentModel) -> None:
    """Write each jaw's gum in the setup as `gingiva/<jaw>.stl`, in LPS."""
    (directory / "gingiva").mkdir(parents=True, exist_ok=True)
    for jaw, gingiva in model.gingiva.items():
        write_stl(directory / "gingiva" / f"{jaw}.stl", gingiva.deform(model.stages[-1]))


def write_crowns(directory: Path, model: TreatmentModel) -> None:
    """Write each closed crown in the setup, trimmed by its reductions, as `crowns/<FDI>.stl`, in LPS."""
    write_teeth(directory / "crowns", model.get_teeth(-1))


def write_print_models(
    directory: Path, model: TreatmentModel, attachments: Mapping[int, Mesh] = {}, progress: Progress = SILENT
) -> None:
    """Write `print/`: each jaw's model and trim line at every stage, its attachment template, and the placements.

    Args:
        attachments: Closed meshes in the input's coordinates, by FDI number. Stage 0 is printed without them.
    """
    from orthoteeth.treatment.printing import JawPrinter  # needs manifold3d

    directory = directory / "print"
    directory.mkdir(parents=True, exist_ok=True)
    printers = {jaw: JawPrinter(model, jaw) for jaw in model.gingiva}
    digit_count = max(2, len(str(len(model.stages))))
    for (jaw, printer), jaw_progress in zip(printers.items(), progress.split_range(len(printers)), strict=True):
        for stage in range(len(model.stages)):
            jaw_progress(stage / len(model.stages), "Building the printable models")
            name = f"{jaw}-{stage:0{digit_count}}"
            printed = printer.build_model(stage, name.upper(), attachments if stage else {})
            write_stl(directory / f"{name}.stl", printed.mesh)
            _write_closed_curve(directory / f"trim-{name}.mrk.json", printed.trim_line)
        if select_row(attachments, jaw):
            template = printer.build_model(0, f"{jaw}-template".upper(), attachments)
            write_stl(directory / f"template-{jaw}.stl", template.mesh)
    matrices = {jaw: printer.placement.tolist() for jaw, printer in printers.items()}
    (directory / "placement.json").write_text(json.dumps(matrices, indent=1) + "\n", "utf-8")


def _write_closed_curve(path: Path, points: Array) -> None:
    """Write `points` (n, 3) as a Slicer markups file."""
    curve = {
        "type": "ClosedCurve",
        "coordinateSystem": "LPS",
        "controlPoints": [{"label": "", "position": point} for point in points.round(3).tolist()],
    }
    path.write_text(json.dumps({"@schema": _MARKUPS_SCHEMA, "markups": [curve]}) + "\n", "utf-8")
