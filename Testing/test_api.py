"""The examples of docs/api.md."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from command_helpers import read_record, read_table

import orthoteeth

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, namespace)
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("mesial_mm", "Stopped", "does not exist", "{'012': 'done'}"))
    assert read_record(tmp_path / "after" / "012")["models"] == namespace["job"].provenance["models"]
    assert len(read_table(tmp_path / "moved" / "results.csv")) == 6


def test_the_reference_lists_each_public_name_with_its_module():
    modules = dict(re.findall(r"^\| `(\w+)` \|.* `([\w.]+)` \|$", PAGE, re.MULTILINE))
    assert sorted(modules) == orthoteeth.__all__
    for name, module in modules.items():
        assert getattr(orthoteeth, name) is getattr(import_module(f"orthoteeth.{module}"), name)


def test_importing_the_package_loads_no_numerical_library():
    code = "import sys, orthoteeth; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
