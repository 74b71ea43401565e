"""Predicted roots for a CBCT's crowns, against the CBCT's own roots."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.comparison.compare import compare
from orthoteeth.comparison.crowns import require_roots
from orthoteeth.comparison.result import Comparison
from orthoteeth.geometry.rigid import Array
from orthoteeth.progress import IsCancelled, OnProgress, Progress


def self_check(
    cbct: Dentition,
    outlines: Mapping[int, Array] | None = None,
    *,
    root_counts: Mapping[int, int] | None = None,
    models: Iterable[Path] = (),
    device: str = "auto",
    on_progress: OnProgress | None = None,
    is_cancelled: IsCancelled | None = None,
) -> Comparison:
    """Cut each tooth of `cbct` at an estimated gum line, reconstruct it, and compare it with the original.

    The other arguments are those of `inpaint`.

    Raises:
        InputError: If `cbct` has no roots.
        Cancelled: If `is_cancelled` returns true.
    """
    require_roots(cbct)
    from orthoteeth.inpainting.pipeline import inpaint

    progress = Progress(on_progress, is_cancelled)
    models = tuple(models)
    roots = inpaint(
        cbct, outlines, root_counts=root_counts, models=models, device=device, on_progress=progress.select_range(0, 0.8)
    )
    comparison = compare(roots.teeth, cbct, models=models, on_progress=progress.select_range(0.8, 1))
    return replace(comparison, tables={**comparison.tables, **roots.tables}, notes=(*comparison.notes, *roots.notes))
