#!/usr/bin/env python3
"""Builds the archives for "Install from file" in Slicer's Extensions Manager. Needs nothing but Python."""

import argparse
import json
import re
import zipfile
from pathlib import Path

from orthoteeth import __version__

ROOT = Path(__file__).resolve().parent
NAME = "OrthoTeeth"
ENTRY = f"{NAME}.json"  # the catalog's entry, which holds the repository's address
MODULES = ("ToothArrangement", "ToothInpainting")
RELEASES = ("5.10", "5.12")

_SHARED_PATTERNS = (
    "orthoteeth/**/*.py",
    "orthoteeth/**/*.jinja",
    "orthoteeth/*.pyi",
    "LICENSE.txt",
    "Resources/Models/*.npz",
    "Resources/Models/*.md",
    "Resources/Icons/*.png",
)
_MODULE_PATTERNS = ("*.py", "*Lib/*.py", "Resources/Icons/*.png", "Resources/UI/*.ui")


def list_installed_files() -> dict[str, Path]:
    """Return the source of each file, by its path in the directory that Slicer installs both modules into."""
    patterns_by_directory = {ROOT: _SHARED_PATTERNS, **{ROOT / module: _MODULE_PATTERNS for module in MODULES}}
    return {
        file.relative_to(directory).as_posix(): file
        for directory, patterns in patterns_by_directory.items()
        for pattern in patterns
        for file in sorted(directory.glob(pattern))
    }


def read_metadata() -> dict[str, str]:
    """Return the entries of the .s4ext file."""
    entry = json.loads((ROOT / ENTRY).read_bytes())
    metadata = re.findall(
        r'^set\(EXTENSION_(\w+) "(.*)"\)$', (ROOT / "CMakeLists.txt").read_text("utf-8"), re.MULTILINE
    )
    return {
        "scm": "git",
        "scmurl": entry["scm_url"],
        "scmrevision": __version__,
        "category": entry["category"],
        **{key.lower(): value for key, value in metadata},
        "enabled": "1",
    }


def build_archive(release: str, directory: Path) -> Path:
    root_name = f"{NAME}-{__version__}-Slicer-{release}"
    directory.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(directory / f"{root_name}.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        lines = "".join(f"{key} {value}\n" for key, value in read_metadata().items())
        archive.writestr(f"{root_name}/share/Slicer-{release}/{NAME}.s4ext", lines)
        for name, file in list_installed_files().items():
            archive.write(file, f"{root_name}/lib/Slicer-{release}/qt-scripted-modules/{name}")
    return directory / f"{root_name}.zip"


def set_address(address: str, root: Path = ROOT) -> None:
    old = json.loads((root / ENTRY).read_bytes())["scm_url"]
    for file in (root / ENTRY, root / "CMakeLists.txt"):
        file.write_bytes(file.read_bytes().replace(old.encode(), address.encode()))


def _parse_release(text: str) -> str:
    if not (match := re.fullmatch(r"(\d+\.\d+)(\.\d+)?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a release of Slicer, such as 5.12")
    return match[1]


def _parse_address(text: str) -> str:
    if not re.fullmatch(r"https://[\w.:/~-]+", address := text.rstrip("/").removesuffix(".git")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a repository's https address")
    return address


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "releases",
        nargs="*",
        type=_parse_release,
        metavar="RELEASE",
        help=f"of Slicer (default: {' and '.join(RELEASES)})",
    )
    add("-o", "--output", type=Path, default=ROOT / "dist", metavar="DIR", help="for the archives (default: dist)")
    add("--address", type=_parse_address, metavar="URL", help="first set the public repository's address")
    options = parser.parse_args()
    if options.address:
        set_address(options.address)
    for release in options.releases or RELEASES:
        print(build_archive(release, options.output))


if __name__ == "__main__":
    main()
