"""A jaw's teeth as one surface, for overlays. One model per jaw is cheaper than one per tooth."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from orthoteeth.anatomy.numbering import ROWS, Jaw, select_row
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.geometry.rigid import Array

_TOOTH_ARRAY = "Tooth"


@dataclass(frozen=True)
class Layer:
    mesh: Mesh
    point_data: Mapping[str, Array] = field(default_factory=dict)


type Layers = Mapping[Jaw, Layer]


def build_layers(meshes: Mapping[int, Mesh], fields: Mapping[str, Mapping[int, Array]] = {}) -> Layers:
    """Merge each jaw's meshes. `fields` holds point data by array name and FDI number."""

    def build_layer(teeth: list[int]) -> Layer:
        numbers = np.repeat(np.array(teeth, np.uint8), [len(meshes[fdi].points) for fdi in teeth])
        data = {name: np.concatenate([values[fdi] for fdi in teeth]) for name, values in fields.items()}
        return Layer(merge_meshes(meshes[fdi] for fdi in teeth), {_TOOTH_ARRAY: numbers, **data})

    return {jaw: build_layer(teeth) for jaw in ROWS if (teeth := select_row(meshes, jaw))}


def split_layers(layers: Layers) -> dict[int, Mesh]:
    """Recover the tooth meshes that `build_layers` merged."""
    teeth: dict[int, Mesh] = {}
    for layer in layers.values():
        if _TOOTH_ARRAY in layer.point_data:
            numbers = layer.point_data[_TOOTH_ARRAY][layer.mesh.faces[:, 0]]
            teeth |= {fdi: layer.mesh.select_faces(numbers == fdi) for fdi in np.unique(numbers).tolist()}
    return teeth
