"""A result's provenance: the release, the model hashes and the options."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from orthoteeth import __version__
from orthoteeth.networks.weights import BUNDLED_DIRECTORY, choose_model_file

# The kinds of model that each step can run.
READING_MODELS = ("crowns", "scans")
ARRANGEMENT_MODELS = (*READING_MODELS, "norms", "tanet")
INPAINTING_MODELS = (*READING_MODELS, "panoramics", "toothinpaintor")

Provenance = Mapping[str, Any]


def build_provenance(kinds: Iterable[str], models: Iterable[Path] = (), options: Mapping[str, Any] = {}) -> Provenance:
    """Return the provenance as JSON values. `models` are user files that replace the bundled models of their kinds."""
    user_models = tuple(models)
    files = {kind: choose_model_file(kind, user_models) for kind in sorted(set(kinds))}
    hashes = {
        kind: {"sha256": file.sha256, "bundled": file.path.parent == BUNDLED_DIRECTORY} for kind, file in files.items()
    }
    return {"version": __version__, "models": hashes, "options": _convert_to_json(options)}


def _convert_to_json(value: Any) -> Any:
    """Convert option values to JSON values. Paths are omitted, because they can identify the patient."""
    if is_dataclass(value):
        return {field.name: _convert_to_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, Set | list | tuple):
        return [_convert_to_json(item) for item in (sorted(value) if isinstance(value, Set) else value)]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return "given" if isinstance(value, Path) else value
