"""Installation, after confirmation, of the packages that Slicer does not bundle."""

import os
import re
import sys
from importlib import metadata
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory
from unittest import mock

import slicer

from orthoteeth.errors import InputError

# pip requirements by import name.
REQUIREMENTS = {
    "torch": "torch>=2.2",
    "igl": "libigl>=2.6.3",
    "skimage": "scikit-image",
    "jinja2": "Jinja2",
    "manifold3d": "manifold3d",
}
# The PyTorch extension needs an older pip than Slicer 5.12 bundles, and torch a newer setuptools than 5.10's.
UNPINNED_PACKAGES = ("pip", "setuptools", "wheel")


def install_package(module: str) -> None:
    """Ask for confirmation, and install the package that provides the top-level `module`.

    Raises:
        InputError: The user declined, or installing or importing the package failed. The message gives the cause.
    """
    if module not in REQUIREMENTS:
        raise InputError(
            f"The Python module {module} is missing from Slicer's Python, so an installation there is incomplete. "
            "Reinstall the package that provides it, or Slicer."
        )
    title = "PyTorch" if module == "torch" else REQUIREMENTS[module]
    with TemporaryDirectory() as directory:
        constraints_path, log_path = Path(directory, "constraints.txt"), Path(directory, "pip.log")
        constraints_path.write_text(_format_constraints(), encoding="utf-8")
        log_path.touch()
        constraints = f"{os.environ.get('PIP_CONSTRAINT', '')} {constraints_path.as_uri()}"  # pip splits it at spaces
        try:
            with mock.patch.dict(os.environ, PIP_CONSTRAINT=constraints, PIP_LOG=str(log_path)):
                is_confirmed = _run_installer(module, title)
        except CalledProcessError as error:
            raise InputError(f"{title} could not be installed.\n{_read_pip_errors(log_path) or error}") from error
        except (ImportError, OSError) as error:
            raise InputError(
                f"Installing {title} ended with {type(error).__name__}: {error}\nRestart Slicer and run again."
            ) from error
    if not is_confirmed:
        raise InputError(f"{title} was not installed, and this step needs it. Run again to install it.")


def _run_installer(module: str, title: str) -> bool:
    """Return whether the user confirmed the installation.

    The PyTorch extension selects the build for the GPU driver. On macOS there is only one build, and the extension
    would downgrade Slicer's NumPy, so pip installs it directly.
    """
    if module == "torch" and sys.platform != "darwin":
        try:
            from PyTorchUtils import PyTorchUtilsLogic
        except ModuleNotFoundError as error:
            raise InputError(
                "OrthoTeeth needs PyTorch. Install the PyTorch extension in the Extensions Manager, and restart Slicer."
            ) from error
        version = REQUIREMENTS[module].removeprefix(module)
        return PyTorchUtilsLogic().installTorch(askConfirmation=True, torchVersionRequirement=version) is not None
    question = f"This step needs the Python package {title}. Download and install it? Slicer's own stay as they are."
    if is_confirmed := slicer.util.confirmOkCancelDisplay(question, "OrthoTeeth"):
        slicer.util.pip_install(REQUIREMENTS[module])
    return is_confirmed


def _format_constraints() -> str:
    """Pin the installed packages, which pip would otherwise replace to satisfy a new one."""
    names = {package.name for package in metadata.distributions() if package.name}
    return "".join(f"{name}=={metadata.version(name)}\n" for name in names if name.lower() not in UNPINNED_PACKAGES)


def _read_pip_errors(log_path: Path) -> str:
    """Return the last failed connection in pip's log, and its errors without their traceback."""
    log = re.sub(r"(?m)^\S+ ", "", log_path.read_text(encoding="utf-8", errors="replace"))  # removes timestamps
    connection_errors = re.findall(r"(?m)^\s*WARNING: Retrying .*", log)[-1:]
    errors = re.findall(r"(?ms)^\s*ERROR: .*?(?=^(?:Exception information|Traceback|To fix this)|\Z)", log)[:1]
    return "\n".join(text.strip()[:1500] for text in connection_errors + errors)
