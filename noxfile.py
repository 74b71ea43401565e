"""Checks and tests, each in its own environment. `nox` runs all tests; `nox --list` shows the other sessions."""

import os
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"
nox.options.error_on_missing_interpreters = True
nox.options.sessions = ["test", "test_slicer"]

PYTHON = Path(".python-version").read_text().strip()
SLICER_PYTHON = "3.12"  # the version that Slicer embeds
SCENE_LIBRARIES = ("slicer-core==5.12.4.0", "PySide6-Essentials")

# pyenv's shims expose only the version in .python-version, so its Python 3.12 is added to the search path.
PYENV_ROOT = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
PYENV_DIRECTORIES = map(str, PYENV_ROOT.glob(f"versions/{SLICER_PYTHON}*/bin"))
os.environ["PATH"] = os.pathsep.join([os.environ["PATH"], *PYENV_DIRECTORIES])

# These files run in `test_slicer` and all others in `test`, so every test runs once.
SLICER_TESTS = [
    path
    for pattern in ("test_scene*", "test_panel*", "test_extension")
    for path in Path("Testing").glob(f"{pattern}.py")
]
IGNORE_SLICER_TESTS = [f"--ignore={path}" for path in SLICER_TESTS]


def run_pytest(session: nox.Session, *arguments: str | Path) -> None:
    """Run pytest with one single-threaded process for each core, and with any arguments that follow `--`."""
    environment = {"OMP_NUM_THREADS": "1", "LP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": None}
    session.run(
        "pytest", "-n", "auto", "--maxprocesses=4", "--dist=worksteal", *arguments, *session.posargs, env=environment
    )


@nox.session(python=SLICER_PYTHON, name="lint")
def check_source(session: nox.Session) -> None:
    """Check style in all code, and import layers and types in the source, against Slicer 5.12's libraries."""
    session.install("--upgrade", "-e", ".[test]", "-r", ".ci/slicer-5.12.txt")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session(python=PYTHON, name="test")
def test_latest(session: nox.Session) -> None:
    """Run the tests that need no Slicer scene, on the latest release of each library."""
    session.install("--upgrade", "-e", ".[test]")
    run_pytest(session, *IGNORE_SLICER_TESTS)


@nox.session(python=SLICER_PYTHON)
def test_slicer(session: nox.Session) -> None:
    """Run the scene, panel and packaging tests on Slicer 5.12's Python and libraries."""
    session.install("--upgrade", "-e", ".[test]", "-r", ".ci/slicer-5.12.txt", *SCENE_LIBRARIES)
    run_pytest(session, *SLICER_TESTS)


@nox.session(python=SLICER_PYTHON, name="oldest")
def test_oldest(session: nox.Session) -> None:
    """Run the product's tests on Slicer 5.10's libraries and PyTorch 2.2.2, the last for Slicer on macOS."""
    test_tools = ("pip", "pytest", "pytest-xdist", "setuptools>=77")
    training_imports = ("accelerate", "pytorch_optimizer")
    session.install("-e", ".[dask]", "-r", ".ci/slicer-5.10.txt", "torch==2.2.2", *test_tools, *training_imports)
    # Training needs PyTorch 2.4. The simulated GPU must intercept indexing by a tensor, which 2.2 does not allow.
    excluded = "training or trains or fine_tun or ensemble_learns or (test_cuda and simulated)"
    run_pytest(session, *IGNORE_SLICER_TESTS, "-k", f"not ({excluded})")
    session.install(*SCENE_LIBRARIES)  # replaces VTK, because no slicer-core is built for 5.10's
    run_pytest(session, *SLICER_TESTS)
