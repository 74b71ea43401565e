"""Registration of both modules with Slicer. It runs at every start of Slicer, so it imports nothing heavy."""

import time
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import slicer

from orthoteeth import DISCLAIMER

SAMPLE_NAMES = {True: "Synthetic scans", False: "Synthetic patient"}  # by whether the sample is raw scans
_THUMBNAIL = Path(__file__).resolve().parents[2] / "Resources" / "Icons" / "OrthoTeeth.png"


def describe_module(module: Any, title: str, summary: str, method: str) -> None:
    """Set the title and help of Slicer's `module` object, and schedule the registration of the samples."""
    module.title = title
    module.categories = ["Orthodontics"]
    module.contributors = ["OrthoTeeth contributors"]
    module.helpText = f"{summary} {DISCLAIMER}"
    module.acknowledgementText = (
        f"Implements {method}. The bundled models are for non-commercial research: "
        "their cards in Resources/Models credit the data that they were trained on."
    )
    slicer.app.connect("startupCompleted()", register_sample_data)


def import_module_class(module_name: str, class_name: str) -> type:
    """Import a module's Logic or Widget class from its library. Other values of `class_name` raise AttributeError."""
    if class_name not in (f"{module_name}Logic", f"{module_name}Widget"):
        raise AttributeError(f"module {module_name!r} has no attribute {class_name!r}")
    return getattr(import_module(f"{module_name}Lib.{class_name.removeprefix(module_name).lower()}"), class_name)


def register_sample_data() -> None:
    """Offer the synthetic patient in the Sample Data module, once. It is generated, so nothing is downloaded."""
    from SampleData import SampleDataLogic

    if SampleDataLogic.sampleDataSourcesByCategory("OrthoTeeth"):
        return
    for raw, name in SAMPLE_NAMES.items():
        SampleDataLogic.registerCustomSampleDataSource(
            category="OrthoTeeth",
            sampleName=name,
            uris=[],
            fileNames=[],
            thumbnailFileName=str(_THUMBNAIL),
            customDownloader=partial(_load_sample, raw),
        )


def _load_sample(raw: bool, _source: Any) -> None:
    from orthoteeth.scene.logic import CaseLogic

    with slicer.util.tryWithErrorDisplay("The synthetic patient could not be generated.", waitCursor=True):
        job = CaseLogic().load_sample(raw)
        while not job.poll():  # The Sample Data module expects the nodes to exist on return.
            slicer.app.processEvents()
            time.sleep(0.01)
        job.wait()
