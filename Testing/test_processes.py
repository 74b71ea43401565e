"""Tests that need a subprocess: another locale, and a run that is killed."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count

import numpy as np
import pytest
import SimpleITK as sitk
from reading_helpers import write_mesh

from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.polydata import to_polydata
from orthoteeth.io.output_directory import OutputDirectory, read_complete_record
from orthoteeth.io.reading import read_parts
from orthoteeth.io.writing import write_stl

TRIANGLE = Mesh(np.eye(3), np.array([[0, 1, 2]]))

READ = """
import json, sys
from orthoteeth.io.names import parse_tooth_number
from orthoteeth.io.reading import read_parts

parts = read_parts(sys.argv[1:])
print(json.dumps([sys.getfilesystemencoding(), [[parse_tooth_number(p.name), len(p.mesh.faces)] for p in parts]]))
"""

KILLED = """
import os, sys
from pathlib import Path
from orthoteeth.io.output_directory import OutputDirectory

def exit_after_steps(event, _, steps=iter(range(int(sys.argv[2])))):
    if event in ("os.rename", "os.remove") and next(steps, None) is None:
        os._exit(9)

sys.addaudithook(exit_after_steps)
with OutputDirectory(Path(sys.argv[1]), "arrange").stage_files() as draft:
    (draft / "teeth").mkdir()
    for name in ("11.stl", "21.stl"):
        (draft / "teeth" / name).write_bytes(Path(sys.argv[3]).read_bytes())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep all names in Unicode")
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_names_in_any_encoding_under_a_locale_that_is_not_utf8(tmp_path, encoding):
    plain, prefix = tmp_path / "plain", os.fsdecode("Zähne".encode(encoding))
    plain.mkdir()
    for name in ("11.stl", "12.ply", "13.vtp"):
        write_mesh(plain / name, to_polydata(TRIANGLE))
    for name in ("14.nii.gz", "15.nrrd", "16.mhd"):
        sitk.WriteImage(sitk.GetImageFromArray(np.ones((5, 5, 5), np.uint8)), str(plain / name))
    expected = [[int(part.name[:2]), len(part.mesh.faces)] for part in read_parts([plain])]
    directory = plain.rename(tmp_path / prefix)
    for file in [*directory.glob("1[1-5].*")]:
        file.rename(directory / f"{prefix} {file.name}")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", READ, directory], env=os.environ | locale)
    filesystem_encoding, actual = json.loads(output)
    assert filesystem_encoding == "ascii" and sorted(actual) == expected


def test_a_run_killed_at_any_step_leaves_the_old_result_the_new_one_or_one_that_is_refused(tmp_path):
    old, directory, user_file = tmp_path / "old", tmp_path / "result", "teeth/notes.txt"
    write_stl(tmp_path / "new.stl", Mesh(2 * TRIANGLE.points, TRIANGLE.faces))
    with OutputDirectory(old, "arrange").stage_files() as draft:
        (draft / "teeth").mkdir()
        for fdi in (11, 12, 13):
            write_stl(draft / "teeth" / f"{fdi}.stl", TRIANGLE)
    (old / user_file).write_text("mine")
    outcomes = set()
    for steps in count():
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree(old, directory)
        status = subprocess.run([sys.executable, "-c", KILLED, directory, str(steps), tmp_path / "new.stl"]).returncode
        try:
            outcomes.add(tuple((part.name, part.mesh.points.max()) for part in read_parts([directory])))
        except InputError:
            outcomes.add(read_complete_record(directory))
        with OutputDirectory(directory, "arrange").stage_files() as draft:
            (draft / "again").touch()
        assert (directory / user_file).read_text() == "mine" and not [*directory.rglob("*.stl")]
        if status != 9:
            break
    assert status == 0
    assert outcomes == {(("11.stl", 1), ("12.stl", 1), ("13.stl", 1)), None, (("11.stl", 2), ("21.stl", 2))}
