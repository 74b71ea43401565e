"""Orthodontic tooth arrangement and root reconstruction. Research software: predicted roots are estimates.

The names in `__all__` are the public API, which docs/api.md describes. Each is imported on first use, so that
`import orthoteeth` loads no numerical library. `__init__.pyi` lists them, for this module and for type checkers.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.5.0"

# For our own processes, before they import NumPy. On matrices as small as ours, OpenBLAS threads spend their time
# synchronizing, which makes a job several times slower on a busy computer.
PROCESS_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}

DISCLAIMER = "Research software, not a medical device. Setups are proposals, and predicted roots are estimates."

_STUB = Path(__file__).with_suffix(".pyi").read_text("utf-8")
_MODULES = {name: module for module, name in re.findall(r"from (\S+) import (\w+) as", _STUB)}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
