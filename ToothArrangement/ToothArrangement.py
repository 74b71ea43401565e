"""The Tooth Arrangement module: an orthodontic setup, and the movement between two scans.

Slicer executes this file at every start, so the Logic and Widget classes are imported on first use.
"""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

_DIRECTORY = Path(__file__).resolve().parent
if (_DIRECTORY.parent / "orthoteeth").is_dir():  # a checkout; the installed package is beside this file
    sys.path[:0] = [str(_DIRECTORY), str(_DIRECTORY.parent)]

from orthoteeth.scene import module_metadata


def __getattr__(name: str) -> type:
    return module_metadata.import_module_class("ToothArrangement", name)


class ToothArrangement(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        module_metadata.describe_module(
            parent,
            "Tooth Arrangement",
            "Proposes an orthodontic setup for scans or numbered teeth, and measures the movement between two scans.",
            "TANet (Wei et al., TANet: Towards Fully Automatic Tooth Arrangement)",
        )


class ToothArrangementTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_sample_is_arranged_around_a_locked_tooth()

    def test_sample_is_arranged_around_a_locked_tooth(self) -> None:
        slicer.mrmlScene.Clear(0)
        logic = __getattr__("ToothArrangementLogic")()
        logic.load_sample().wait().mark(16, "lock")
        (setup,) = logic.arrange().wait()
        shifts = {fdi: abs(matrix[:3, 3]).max() for fdi, matrix in setup.transforms.items()}
        self.assertEqual(len(setup.models), 28)
        self.assertLess(shifts[16], 1e-6)
        self.assertGreater(max(shifts.values()), 0.3)
