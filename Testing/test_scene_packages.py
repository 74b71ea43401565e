"""Installation of the packages that Slicer lacks, with pip's real resolver and generated wheels."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import slicer
from scene_inputs import add_folder, list_scene_contents, select_meshes
from stand_ins.ctk_widgets import ctkMessageBox

from orthoteeth.errors import InputError
from orthoteeth.scene import jobs, packages

ROOT = Path(__file__).resolve().parents[1]
# The published requirements that matter to the resolver. The second tifffile and numpy stand for older releases.
WHEELS = {
    ("light_the_torch", "0.8.1"): ["pip>=22.3,<26.1"],
    ("pip", "26.0"): [],
    ("setuptools", "84.2.1"): [],
    ("torch", "2.16.0"): ["setuptools>=77.0.3", "jinja2"],
    ("torchvision", "0.31.0"): ["torch", "numpy", "pillow"],
    ("jinja2", "3.1.6"): [],
    ("scikit_image", "0.26.0"): ["numpy>=1.24", "scipy>=1.11.4", "pillow>=10.1", "tifffile>=2022.8.12"],
    ("tifffile", "2027.1.6"): ["numpy>=2.1"],
    ("tifffile", "2025.5.10"): ["numpy"],
    ("numpy", "2.6.0"): [],
    ("numpy", "1.26.4"): [],
}


def write_wheel(directory, name, version, requirements=()):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requirements]
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(lines))
        wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")


class FreshSlicer:
    """The packages of a Slicer release, and a local index. Installing resolves requirements, and records the result."""

    def __init__(self, release, directory, monkeypatch):
        pins = re.findall(r"(?m)^(\w+)==(\S+)", (ROOT / ".ci" / f"slicer-{release}.txt").read_text().lower())
        self.bundled = {**dict(pins), "pip": "26.1.1", "setuptools": "70.0.0"}
        self.installed = {}
        self.index = directory / "index"
        self.index.mkdir()
        for (name, version), requirements in (WHEELS | dict.fromkeys(self.bundled.items(), ())).items():
            write_wheel(self.index, name, version, requirements)
        distributions = [SimpleNamespace(name=name) for name in self.bundled]
        bundled_metadata = SimpleNamespace(distributions=lambda: distributions, version=self.bundled.get)
        monkeypatch.setattr(packages, "metadata", bundled_metadata)
        monkeypatch.setattr(slicer.util, "pip_install", self.install_requirements)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", self.index.as_uri())
        monkeypatch.delenv("PIP_CONSTRAINT", raising=False)
        set_torch_installer(monkeypatch, self.install_torch)

    def run_pip(self, *arguments, cwd=None):
        command = [sys.executable, "-m", "pip", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True, cwd=cwd).stdout

    def install_requirements(self, requirements, cwd=None):
        output = self.run_pip("install", "--dry-run", "--ignore-installed", *shlex.split(requirements), cwd=cwd)
        names = output.rpartition("Would install")[2].lower().split()
        self.installed |= dict(name.rsplit("-", 1) for name in names)

    def install_torch(self, askConfirmation, torchVersionRequirement):
        """Request what the PyTorch extension requests."""
        self.install_requirements("light-the-torch>=0.5")
        self.install_requirements(f"torch{torchVersionRequirement} torchvision")
        return "torch"

    def find_replaced_packages(self):
        return {name for name, version in self.bundled.items() if self.installed.get(name, version) != version}


def set_torch_installer(monkeypatch, install_torch):
    logic = SimpleNamespace(installTorch=install_torch)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", SimpleNamespace(PyTorchUtilsLogic=lambda: logic))


@pytest.fixture
def create_slicer(modules, tmp_path, monkeypatch):
    yield lambda release: FreshSlicer(release, tmp_path, monkeypatch)
    ctkMessageBox.shown.clear()


def test_torch_installs_on_slicer_5_12_and_replaces_only_packaging_tools(create_slicer):
    fresh = create_slicer("5.12")
    packages.install_package("torch")
    assert {"torch", "jinja2"} <= fresh.installed.keys()
    assert fresh.find_replaced_packages() == {"pip", "setuptools"}
    assert not {"PIP_CONSTRAINT", "PIP_LOG"} & os.environ.keys()


def test_torch_installs_on_macos_without_the_extension(create_slicer, monkeypatch):
    fresh = create_slicer("5.12")
    monkeypatch.setattr(packages, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "PyTorchUtils", None)
    packages.install_package("torch")
    assert "PyTorch" in ctkMessageBox.shown[0][0]
    assert "torch" in fresh.installed
    assert fresh.find_replaced_packages() == {"setuptools"}


@pytest.mark.parametrize(("module", "package"), [("skimage", "tifffile"), ("jinja2", "jinja2")])
def test_pip_runs_only_after_confirmation_and_keeps_bundled_versions(create_slicer, module, package):
    fresh = create_slicer("5.10")
    ctkMessageBox.answers += ["Cancel", "OK"]
    with pytest.raises(InputError, match="was not installed"):
        packages.install_package(module)
    assert not fresh.installed
    packages.install_package(module)
    assert package in fresh.installed
    assert not fresh.find_replaced_packages()


def test_a_failed_installation_reports_the_error_of_pip(create_slicer):
    fresh = create_slicer("5.10")
    (fresh.index / "tifffile-2025.5.10-py3-none-any.whl").unlink()
    with pytest.raises(InputError, match=r"(?s)scikit-image could not be installed.*numpy>=2\.1") as raised:
        packages.install_package("skimage")
    assert "Traceback" not in str(raised.value)


def test_a_missing_extension_or_failed_import_is_reported_with_its_cause(modules, monkeypatch):
    def fail_import(**_options):
        raise OSError("Error loading c10.dll")

    monkeypatch.setitem(sys.modules, "PyTorchUtils", None)
    with pytest.raises(InputError, match="Install the PyTorch extension"):
        packages.install_package("torch")
    set_torch_installer(monkeypatch, fail_import)
    with pytest.raises(InputError, match=r"OSError: Error loading c10\.dll"):
        packages.install_package("torch")


def test_the_documented_offline_recipe_works_on_slicer_5_10(create_slicer, tmp_path, monkeypatch):
    fresh = create_slicer("5.10")
    recipe = (ROOT / "docs" / "install.md").read_text(encoding="utf-8")
    freeze, download, install = re.findall(r"(?m)^PythonSlicer -m pip (.*)", recipe)
    arguments, file_name = freeze.split(" > ")
    site_directory = tmp_path / "site"
    for name, version in fresh.bundled.items():
        zipfile.ZipFile(fresh.index / f"{name}-{version}-py3-none-any.whl").extractall(site_directory)
    (tmp_path / file_name).write_text(fresh.run_pip(*arguments.split(), "--path", str(site_directory)))
    fresh.run_pip(*shlex.split(download), cwd=tmp_path)
    monkeypatch.delenv("PIP_FIND_LINKS")
    fresh.install_requirements(install.removeprefix("install"), cwd=tmp_path)
    assert {"torch", "jinja2", "tifffile"} <= fresh.installed.keys()
    assert fresh.find_replaced_packages() == {"setuptools"}


def test_a_job_asks_for_missing_torch_and_then_continues(arrangement, patient, tmp_path, monkeypatch):
    blocker, confirmations = tmp_path / "torch.py", []
    blocker.write_text("raise ModuleNotFoundError(name='torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    jobs.stop_worker()
    arrangement.select(add_folder(select_meshes(patient)))
    arrangement.summarize_input().wait()
    before = list_scene_contents()
    set_torch_installer(monkeypatch, lambda **options: confirmations.append(options["askConfirmation"]))
    with pytest.raises(InputError, match=r"PyTorch was not installed.*Run again"):
        arrangement.arrange().wait()
    assert (confirmations, list_scene_contents()) == ([True], before)
    set_torch_installer(monkeypatch, lambda **_: blocker.unlink() or "torch")
    assert arrangement.arrange().wait()
