"""The ways of installing: the archive for Slicer, CMake, the catalog, a wheel, and pip from git."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from PIL import Image

import build_extension
from build_extension import ENTRY, NAME, ROOT

IN_SLICER = {
    "numpy",
    "scipy",
    "vtkmodules",
    "SimpleITK",
    "skimage",
    "PIL",
    "pydicom",
    "torch",
    "jinja2",
    "manifold3d",
    "igl",
    "threadpoolctl",  # only where it is installed
    "orthoteeth",
}
DESKTOP = {"slicer", "qt", "ctk", "SampleData", "PyTorchUtils", "ToothArrangementLib", "ToothInpaintingLib"}
NOT_FOR_SLICER = {"cli", "cohort"}

CHECKOUT = tuple(str(ROOT / directory) + os.sep for directory in ("orthoteeth", "Resources", *build_extension.MODULES))

# Every Python process of a test starts with this, the worker included.
ISOLATION = f"""
import sys

def reject_access(event, arguments):
    checkout = event == "open" and str(arguments[0]).startswith({CHECKOUT})
    if checkout or event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise SystemExit(f"Not self-contained: {{event}} {{arguments}}")

sys.addaudithook(reject_access)
"""

RUN_INSTALLED = """
import sys
from pathlib import Path
from types import SimpleNamespace

installed = Path(sys.argv[1])
sys.path.insert(0, str(installed))
from stand_ins import desktop, mrml

application = mrml.MrmlApplication(Path.cwd())
desktop.start_application()
before = set(sys.modules)
modules = {name: desktop.load_module(installed / f"{name}.py") for name in ("ToothArrangement", "ToothInpainting")}
for name, module in modules.items():
    getattr(module, name)(SimpleNamespace())
    assert not hasattr(module, f"{name}FileWriter")  # Slicer looks for this class at startup.
imported = set(sys.modules) - before
assert imported == {*modules, "orthoteeth", "orthoteeth.scene", "orthoteeth.scene.module_metadata"}, imported

from stand_ins.panel_driver import PanelDriver
from ToothArrangement import ToothArrangementLogic

for name, module in modules.items():
    PanelDriver(getattr(module, f"{name}Widget")).close()
    getattr(module, f"{name}Test")().runTest()
    assert (installed / "Resources" / "Icons" / f"{name}.png").is_file()
assert Path(sys.modules["orthoteeth"].__file__).is_relative_to(installed)
assert sys.modules["orthoteeth.scene.module_metadata"]._THUMBNAIL.is_file()
assert "torch" not in sys.modules
"""


def run_command(*arguments, **options):
    subprocess.run(list(map(str, arguments)), check=True, **options)


def run_isolated(directory, path, *arguments):
    """Run Python in `directory`, failing on any access to the checkout or the network."""
    (directory / "isolation").mkdir()
    (directory / "isolation" / "sitecustomize.py").write_text(ISOLATION)
    search_path = os.pathsep.join(map(str, (directory / "isolation", path)))
    run_command(sys.executable, *arguments, cwd=directory, env={**os.environ, "PYTHONPATH": search_path})


def read_files(directory):
    return {
        file.relative_to(directory).as_posix(): file.read_bytes() for file in directory.rglob("*") if file.is_file()
    }


def iter_imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.fixture
def unpacked(tmp_path):
    """The root directory of the archive that the documented command builds, using a Python without packages."""
    run_command(sys.executable, "-S", ROOT / "build_extension.py", "5.12.3", "-o", tmp_path / "dist", cwd=tmp_path)
    (archive,) = (tmp_path / "dist").iterdir()
    shutil.unpack_archive(archive, tmp_path / "Erweiterungen für Slicer")
    (root_directory,) = (tmp_path / "Erweiterungen für Slicer").iterdir()
    return root_directory


def test_slicer_loads_only_what_it_bundles_or_installs():
    for path in [*ROOT.glob("orthoteeth/**/*.py"), *ROOT.glob("Tooth*/**/*.py")]:
        directories = path.relative_to(ROOT).parts[:-1]
        if not NOT_FOR_SLICER.intersection(directories) and path.name != "__main__.py":
            allowed = IN_SLICER | (DESKTOP if "scene" in directories or directories[0] != "orthoteeth" else set())
            names = [name.split(".") for name in iter_imports(path)]
            assert {name[0] for name in names} - sys.stdlib_module_names <= allowed, path
            assert not [name for name in names if name[0] == "orthoteeth" and NOT_FOR_SLICER & {*name[1:2]}], path


def test_both_modules_load_lazily_from_the_archive_and_pass_their_self_tests(tmp_path, unpacked):
    lines = (unpacked / "share" / "Slicer-5.12" / f"{NAME}.s4ext").read_text().splitlines()
    assert {"depends PyTorch", "category Orthodontics", "enabled 1"} < set(lines)
    installed = unpacked / "lib" / "Slicer-5.12" / "qt-scripted-modules"
    assert {file.stem for file in installed.glob("*.py")} == set(build_extension.MODULES)
    run_isolated(tmp_path, ROOT / "Testing", "-c", RUN_INSTALLED, installed)


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_cmake_installs_the_files_of_the_archive(tmp_path, unpacked):
    run_command(
        "cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={ROOT / 'Testing' / 'stand_ins' / 'cmake'}"
    )
    run_command("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix")
    installed, archived = read_files(tmp_path / "prefix"), read_files(unpacked / "lib" / "Slicer-5.12")
    assert installed.keys() == archived.keys()
    assert [name for name in installed if installed[name] != archived[name]] == []


def test_the_catalog_entry_has_the_required_metadata():
    entry, metadata = json.loads((ROOT / ENTRY).read_bytes()), build_extension.read_metadata()
    assert re.search(r"project\s*\((\w+)", (ROOT / "CMakeLists.txt").read_text("utf-8"))[1] == NAME
    assert entry["$schema"].endswith("v1.0.2.json#")
    assert entry["scm_url"] == metadata["homepage"] and entry["scm_url"].endswith(f"/Slicer{NAME}")
    assert entry["build_dependencies"] == metadata["depends"].split()
    assert metadata["contributors"] and metadata["description"]
    raw = f"{entry['scm_url']}/raw/{entry['scm_revision']}/"
    urls = [metadata["iconurl"], *metadata["screenshoturls"].split()]
    icon, *screenshots = (Image.open(ROOT / url.removeprefix(raw)) for url in urls)
    assert (icon.format, icon.size) == ("PNG", (128, 128))
    assert screenshots


def test_one_command_sets_the_address_everywhere(tmp_path):
    old = json.loads((ROOT / ENTRY).read_bytes())["scm_url"].encode()
    texts = [file for pattern in ("*.*", "docs/*", "orthoteeth/**/*.py", "Tooth*/*.*") for file in ROOT.glob(pattern)]
    for file in filter(os.path.isfile, texts):
        if old in file.read_bytes() and file.suffix != ".md":
            shutil.copy(file, tmp_path)
    build_extension.set_address("https://example.net/lab/Moved", tmp_path)
    after = read_files(tmp_path).values()
    assert len(after) == 2
    assert all(old not in text and b"https://example.net/lab/Moved" in text for text in after)


def test_a_wheel_and_pip_from_git_install_one_package_that_runs_the_demo(tmp_path):
    source, offline = tmp_path / "source", ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", "-q")
    for directory in ("orthoteeth", "Resources/Models"):
        shutil.copytree(ROOT / directory, source / directory, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE.txt", ".gitignore"):
        shutil.copy(ROOT / name, source)
    git = ("git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "core.compression=0")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "--no-verify", "-m", "All"]):
        run_command(*git, *arguments)
    expected = read_files(source / "orthoteeth")
    expected |= {f"Models/{name}": content for name, content in read_files(source / "Resources" / "Models").items()}
    pip = (sys.executable, "-m", "pip")
    run_command(*pip, "wheel", *offline, source, "-w", tmp_path)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "wheel")
    run_command(*pip, "install", *offline, "--no-compile", f"git+{source.as_uri()}", "--target", tmp_path / "git")
    for installed in (read_files(tmp_path / direction / "orthoteeth") for direction in ("wheel", "git")):
        assert installed.keys() == expected.keys()
    shutil.rmtree(source)
    run_isolated(tmp_path, tmp_path / "git", tmp_path / "git" / "bin" / "orthoteeth", "demo", "-o", "demo")
    assert len(list(tmp_path.glob("demo/setup/roots/*.stl"))) == 28
