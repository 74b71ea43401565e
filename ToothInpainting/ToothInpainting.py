"""The Tooth Inpainting module: whole teeth from scanned crowns, and their comparison with a CBCT.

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
    return module_metadata.import_module_class("ToothInpainting", name)


class ToothInpainting(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        module_metadata.describe_module(
            parent,
            "Tooth Inpainting",
            "Gives scanned crowns their roots, helped by a panoramic or taken from a CBCT, and compares the two.",
            "ToothInpaintor",
        )


class ToothInpaintingTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_sample_gets_roots_except_on_an_implant()

    def test_sample_gets_roots_except_on_an_implant(self) -> None:
        from orthoteeth.scene import nodes

        slicer.mrmlScene.Clear(0)
        logic = __getattr__("ToothInpaintingLogic")()
        logic.load_sample().wait().mark(36, "implant")
        roots = logic.inpaint().wait()
        self.assertEqual(roots.models.keys() - roots.whole_tooth_models.keys(), {36})
        for model in roots.whole_tooth_models.values():
            self.assertEqual(len(nodes.get_mesh(model).boundary), 0)
