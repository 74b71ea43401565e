"""Optimises the panoramic network."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from orthoteeth.errors import InputError
from orthoteeth.networks.tensors import export_parameters
from orthoteeth.networks.weights import Weights
from orthoteeth.segmentation.panoramics.network import (
    PROSTHESES,
    DetailBranch,
    PanoramicConfig,
    PanoramicNetwork,
    ShallowEncoder,
)
from training.loop import RunConfig, create_adamw, train_network
from training.panoramics.batches import build_batch, upload_image
from training.panoramics.losses import compute_losses
from training.panoramics.negative_samples import generate_clutter
from training.panoramics.samples import AnnotatedImage
from training.panoramics.treatments import simulate_treatment

KIND = "panoramics"
PRETRAINED_ENCODER = "timm/resnet18.a1_in1k"

_MAX_TREATED_COPIES = 8  # of each image
_SAMPLES_PER_COPY = 16  # a run that draws fewer samples of each image gets fewer copies
_IMPLANT_REPEATS = 3  # additional draws of an image with a real implant, since those are rare
_GROUP_PROBABILITIES = (0.62, 0.35, 0.03)  # that a sample is an original, a treated copy, or clutter
_MAX_VALIDATION_IMAGES = 16


def create_network(encoder_path: Path | None = None, *, detail_branch: bool = True) -> PanoramicNetwork:
    """Create a network with ImageNet's filters in its encoders, from `encoder_path` or else from Hugging Face."""
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    network = PanoramicNetwork(PanoramicConfig(detail_branch=detail_branch, prosthesis_head=True))
    try:
        state = load_file(encoder_path or hf_hub_download(PRETRAINED_ENCODER, "model.safetensors"))
        state["conv1.weight"] = state["conv1.weight"].sum(1, keepdim=True)
        # Batch normalisation undoes the scaling, and smaller filters adapt at this trainer's learning rate.
        state = {name: value / 10 if value.ndim == 4 else value for name, value in state.items()}
        for module in network.modules():
            if isinstance(module, ShallowEncoder):
                module.load_state_dict({name: state[name] for name in module.state_dict()})
    except (OSError, KeyError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"Cannot load ResNet-18's weights from {encoder_path or 'Hugging Face'}. Give model.safetensors of "
            f"{PRETRAINED_ENCODER} with --encoder, or start from the bundled model with --fine-tune."
        ) from error
    return network


def add_optional_parts(weights: Weights, *, prosthesis_head: bool) -> Weights:
    """Add the detail branch, and if asked the prosthesis head, where a model lacks them. Its outputs stay the same."""
    arrays, config = dict(weights.arrays), PanoramicConfig(**weights.config)
    if prosthesis_head and not config.prosthesis_head:
        for name in ("shapes.weight", "shapes.bias"):
            arrays[name] = np.concatenate([arrays[name], np.zeros_like(arrays[name][: len(PROSTHESES)])])
    if not config.detail_branch:
        for name, array in export_parameters(DetailBranch()).items():
            arrays[f"detail.{name}"] = arrays[name] if name.startswith("encoder.") else array
    config = PanoramicConfig(detail_branch=True, prosthesis_head=prosthesis_head or config.prosthesis_head)
    return Weights(KIND, asdict(config), arrays)


def freeze_first_layers(network: PanoramicNetwork) -> None:
    """Freeze each encoder's first stage, which fine-tuning need not adapt. That halves the time of a step."""
    for module in network.modules():
        if isinstance(module, ShallowEncoder):
            for layer in (module.conv1, module.bn1, module.layer1):
                layer.requires_grad_(False)


def export_weights(network: PanoramicNetwork) -> Weights:
    return Weights(KIND, asdict(network.config), export_parameters(network))


def build_sample_groups(images: Sequence[AnnotatedImage], sample_count: int) -> list[Sequence[AnnotatedImage]]:
    """Return the groups that a run draws `sample_count` samples from: `images`, their treated copies, and clutter."""
    copy_count = min(math.ceil(sample_count / len(images) / _SAMPLES_PER_COPY), _MAX_TREATED_COPIES)
    generators = np.random.default_rng(0).spawn(copy_count * len(images))
    with_implants = [image for image in images if any(label == "implant" for label, _ in image.polygons)]
    with ThreadPoolExecutor() as pool:
        treated = list(pool.map(simulate_treatment, copy_count * list(images), generators))
        clutter = list(pool.map(generate_clutter, generators[: len(images)]))
    return [[*images, *_IMPLANT_REPEATS * with_implants], treated, clutter]


def fit_network(
    network: PanoramicNetwork,
    groups: Sequence[Sequence[AnnotatedImage]],
    validation_images: Sequence[AnnotatedImage],
    run: RunConfig,
    batch_size: int,
) -> None:
    """Train `network`, which is on `run.device`, in place. `groups` come from `build_sample_groups`."""
    sources = [[upload_image(image, run.device) for image in group] for group in groups]
    validation_sources = [upload_image(image, run.device) for image in validation_images[:_MAX_VALIDATION_IMAGES]]

    def compute_training_losses(_: PanoramicNetwork, rng: np.random.Generator) -> dict[str, Tensor]:
        chosen_groups = [sources[index] for index in rng.choice(len(sources), batch_size, p=_GROUP_PROBABILITIES)]
        return compute_losses(network, build_batch([group[rng.integers(len(group))] for group in chosen_groups], rng))

    def compute_validation_losses(_: PanoramicNetwork) -> dict[str, float]:
        terms = compute_losses(network, build_batch(validation_sources, np.random.default_rng(0)))
        return {name: float(term) for name, term in terms.items()}

    pretrained: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in network.named_parameters():
        (pretrained if "encoder." in name and parameter.ndim == 4 else others).append(parameter)
    parameter_groups = [{"params": pretrained, "lr": run.learning_rate / 4}, {"params": others}]
    train_network(
        network,
        compute_training_losses,
        replace(run, warmup_steps=100, log_interval=100, checkpoint_interval=500),
        export=export_weights,
        validate=compute_validation_losses if validation_sources else None,
        optimisers=[create_adamw(parameter_groups, run.learning_rate, 0.05)],
        clip=5,
    )
