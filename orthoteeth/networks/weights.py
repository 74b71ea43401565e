"""Model files: named arrays and a JSON header in one .npz, read without pickle and cached in each process."""

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array

FORMAT_VERSION = 1
MODEL_KINDS = ("crowns", "norms", "panoramics", "scans", "tanet", "toothinpaintor")

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the models inside the package; a checkout and Slicer hold them beside it.
BUNDLED_DIRECTORY = _PACKAGE / "Models" if (_PACKAGE / "Models").is_dir() else _PACKAGE.parent / "Resources" / "Models"

LOAD_COUNTS: Counter[str] = Counter()  # how often this process has loaded a model of each kind


@dataclass(frozen=True)
class Weights:
    """A model: its kind (one of `MODEL_KINDS`), its JSON configuration and its named arrays."""

    kind: str
    config: Mapping[str, Any]
    arrays: Mapping[str, Array]

    def save(self, path: Path, *companions: "Weights") -> None:
        """Write the model atomically. `companions` are models of other kinds that are used together with it."""
        header = {"format": FORMAT_VERSION, "kind": self.kind, "config": self.config}
        if companions:
            header["companions"] = {other.kind: other.config for other in companions}
        arrays = {f"{other.kind}:{name}": array for other in companions for name, array in other.arrays.items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_name(f"{path.name}.part")
        with temporary_path.open("wb") as file:
            np.savez_compressed(file, header=json.dumps(header), **self.arrays, **arrays)  # type: ignore[arg-type]
        temporary_path.replace(path)


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model file's header and digest, without its arrays."""

    path: Path
    kind: str
    configs: Mapping[str, Mapping[str, Any]]  # by kind, with those of its companions
    sha256: str


def read_model_file(path: Path) -> ModelFile:
    """Read the header of the model at `path`, or raise InputError if this release cannot use the file."""
    with _convert_read_errors(path):
        status = Path(path).stat()
        version, file = _read_header(Path(path).absolute(), (status.st_ino, status.st_size, status.st_mtime_ns))
    if version != FORMAT_VERSION or file.kind not in MODEL_KINDS:
        raise InputError(
            f"{path} is a {file.kind!r} model in format {version}, which this release can't run. Upgrade OrthoTeeth."
        )
    return file


def read_weights(path: Path, kind: str | None = None) -> Weights:
    """Read the model at `path`, or its companion of this `kind`. The arrays are cached, and so read-only."""
    file = read_model_file(path)
    with _convert_read_errors(path):
        return _load_arrays(file, kind or file.kind)


def choose_model_file(kind: str, models: Iterable[Path] = ()) -> ModelFile:
    """Return the model of this `kind` among `models`, or else the bundled one."""
    files = [read_model_file(path) for path in models]
    matches = [file for file in files if file.kind == kind] or [file for file in files if kind in file.configs]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} {kind} models were given. Give one of each kind at most.")
    return matches[0] if matches else read_model_file(BUNDLED_DIRECTORY / f"{kind}.npz")


def choose_weights(kind: str, models: Iterable[Path] = ()) -> Weights:
    """Read the model that `choose_model_file` selects."""
    return read_weights(choose_model_file(kind, models).path, kind)


def check_model_kinds(models: Iterable[Path], kinds: Collection[str]) -> None:
    """Raise InputError if `models` are given but none is of these `kinds`. A complete set suits every job."""
    files = [read_model_file(path) for path in models]
    if files and not any(file.kind in kinds for file in files):
        raise InputError(
            f"{files[0].path} is a {files[0].kind} model, which this job does not use. "
            f"Give a model of one of these kinds: {', '.join(kinds)}."
        )


@lru_cache(2 * len(MODEL_KINDS))
def _read_header(path: Path, _state: tuple[int, ...]) -> tuple[Any, ModelFile]:
    """Return the format version and the header. `_state` invalidates the cache when the file changes."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    with np.load(path, allow_pickle=False) as arrays:
        header = json.loads(str(arrays["header"]))
    configs = {**header.get("companions", {}), header["kind"]: header.get("config", {})}
    return header["format"], ModelFile(path, header["kind"], configs, digest)


@lru_cache(2 * len(MODEL_KINDS))
def _load_arrays(file: ModelFile, kind: str) -> Weights:
    with np.load(file.path, allow_pickle=False) as stored:
        names = {name: name.rpartition(":") for name in stored if name != "header"}
        arrays = {key: stored[name] for name, (owner, _, key) in names.items() if (owner or file.kind) == kind}
    for array in arrays.values():
        array.flags.writeable = False
    LOAD_COUNTS[kind] += 1
    return Weights(kind, file.configs[kind], arrays)


@contextmanager
def _convert_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"The model {path} does not exist. Check the path.") from error
    except (OSError, EOFError, ValueError, KeyError, TypeError, AttributeError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable OrthoTeeth model. Choose an .npz written by training.") from error
