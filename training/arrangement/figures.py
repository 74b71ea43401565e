"""The paper's two pictures: curves of correct teeth, and the encoders' critical points."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from orthoteeth.anatomy.crown_model import get_type_transform
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.anatomy.numbering import PERMANENT
from orthoteeth.anatomy.synthetic import synthetic_patient
from orthoteeth.arrangement.encoding import encode_batch
from orthoteeth.arrangement.prediction import build_batch, load_tanet
from orthoteeth.arrangement.tanet import TANetInputs
from orthoteeth.geometry.rigid import invert_pose, transform_points
from orthoteeth.networks.tensors import to_array
from training.arrangement.scores import MEASURES


def draw_curves(rows: Mapping[str, Mapping[str, Any]], path: Path) -> None:
    figure = Figure((15, 4), layout="constrained")
    for axes, (name, (title, maximum)) in zip(figure.subplots(1, 4, sharey=True), MEASURES.items(), strict=True):
        for label, scores in rows.items():
            errors = np.sort(scores[name]["errors"])
            axes.plot(errors, np.linspace(0, 100, len(errors)), label=label)
        axes.set(xlabel=title, xlim=(0, maximum), ylim=(0, 100))
    figure.supylabel("Teeth below this error (%)")
    axes.legend()
    figure.savefig(path, dpi=100)


def draw_critical_points(models: Sequence[Path], path: Path) -> None:
    """Plot the points that attain a max-pooling's maximum, on the synthetic patient."""
    network, results = load_tanet(models), fit_crowns(synthetic_patient())
    crowns = {fdi: results[fdi] for fdi in PERMANENT if fdi in results}
    scene = build_batch(
        crowns, invert_pose(np.array([get_type_transform(c) for c in crowns.values()])), network.config.points
    )
    with torch.inference_mode():
        jaw, tooth = (
            to_array(part[0]) for part in network.compute_point_features(TANetInputs.from_encoded(encode_batch(scene)))
        )
    local = (tooth == tooth.max(2, keepdims=True)).any(-1)
    whole = (jaw == jaw.max((1, 2), keepdims=True)).any(-1)
    points, present = transform_points(scene.poses[0], scene.shapes[0]), scene.present[0, ..., None]
    kinds = (
        ("tooth level", local & ~whole, "tab:red"),
        ("jaw level", whole & ~local, "tab:green"),
        ("both", local & whole, "tab:blue"),
        ("neither", ~local & ~whole, "0.5"),
    )
    figure = Figure((11, 5), layout="constrained")
    for index, (axes, name) in enumerate(zip(figure.subplots(1, 2), ("Upper", "Lower"), strict=True)):
        for fdi, crown in crowns.items():
            if (fdi > 30) == index:
                axes.triplot(*crown.closed.points[:, :2].T, crown.closed.faces, color="0.88", linewidth=0.4, zorder=0)
        for label, selected, colour in kinds:
            axes.scatter(*points[index, (selected & present)[index], :2].T, s=12, color=colour, label=label)
        axes.set(title=f"{name} jaw of the synthetic patient", aspect="equal", xticks=[], yticks=[])
        axes.invert_yaxis()
    axes.legend(title="Critical at", loc="lower center")
    figure.savefig(path, dpi=100)
