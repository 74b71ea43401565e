"""A ToothInpaintor model file: the networks, the shape space and the calibration of the uncertainty."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from orthoteeth.errors import InputError
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.network import InpaintorConfig, ToothInpaintor
from orthoteeth.inpainting.predictor import TOOTH_FEATURE_COUNT, RootPredictor
from orthoteeth.inpainting.shape_space import ShapeSpace
from orthoteeth.networks.tensors import export_parameters, load_parameters
from orthoteeth.networks.weights import Weights, choose_weights

KIND = "toothinpaintor"


@dataclass(frozen=True)
class RootModel:
    """The contents of a `toothinpaintor` model file."""

    network: ToothInpaintor
    space: ShapeSpace
    bands: Mapping[str, float]  # half-width of the 90% band in deviations, for "crown" and "outline"
    predictors: Sequence[RootPredictor] = ()  # an ensemble, which runs on the CPU; files of release 0.2.0 have none

    def to(self, device: torch.device) -> Self:
        """Return a copy on `device`, so that this model stays usable after a GPU failure."""
        return replace(self, network=deepcopy(self.network).to(device))

    def to_weights(self) -> Weights:
        """Return the model in the form in which it is saved."""
        config: dict[str, object] = {"sizes": asdict(self.network.config), "bands": dict(self.bands)}
        config |= {"predictors": [predictor.width for predictor in self.predictors]}
        arrays = export_parameters(self.network) | export_parameters(_wrap_predictors(self.predictors))
        return Weights(KIND, config, arrays | self.space.to_arrays())


def _wrap_predictors(predictors: Sequence[RootPredictor]) -> nn.Module:
    """Return a module whose parameter names are those in the model file."""
    return nn.ModuleDict({"predictors": nn.ModuleList(predictors)})


def _migrate_predictors(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Give the predictors of release 0.3.0 zero weights for the tooth features that were appended since."""
    migrated = dict(arrays)
    for name in fnmatch.filter(arrays, "predictors.*.tooth_encoder.0.weight"):
        padding = (0, 0), (0, max(TOOTH_FEATURE_COUNT - arrays[name].shape[-1], 0))
        for key in arrays.keys() & {name, name.replace("tooth_encoder.0", "pooling")}:
            migrated[key] = np.pad(arrays[key], padding)
    return migrated


def load_root_model(models: Iterable[Path] = ()) -> RootModel:
    """Load the `toothinpaintor` file among `models`, or the bundled one.

    Raises:
        InputError: If the file lacks arrays or configuration keys.
    """
    weights = choose_weights(KIND, models)
    try:
        network = ToothInpaintor(InpaintorConfig(**weights.config["sizes"]))
        space = ShapeSpace.from_arrays(weights.arrays)
        bands = {basis: float(weights.config["bands"][basis]) for basis in ("crown", "outline")}
        predictors = [RootPredictor(width).eval() for width in weights.config.get("predictors", ())]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The {KIND} model is incomplete. Export it again.") from error
    load_parameters(network, weights.arrays)
    load_parameters(_wrap_predictors(predictors), _migrate_predictors(weights.arrays))
    return RootModel(network.requires_grad_(False), space, bands, predictors)
