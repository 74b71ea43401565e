"""Trains the network that outlines and numbers the teeth on panoramics."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from orthoteeth.networks.weights import choose_weights
from orthoteeth.segmentation.panoramics.network import PROSTHESES, PanoramicNetwork
from orthoteeth.segmentation.panoramics.pipeline import load_network
from training import distributed
from training.command import MAX_EVALUATED_PATIENTS, TrainingSession, create_parser, run_trainer
from training.panoramics.data import list_public_panoramics, list_user_panoramics
from training.panoramics.fitting import (
    KIND,
    PRETRAINED_ENCODER,
    add_optional_parts,
    build_sample_groups,
    create_network,
    export_weights,
    fit_network,
    freeze_first_layers,
)
from training.panoramics.metrics import predict_outlines, score_outlines, summarize_scores
from training.panoramics.samples import AnnotatedImage


def train_model(session: TrainingSession) -> None:
    args, device = session.args, session.run.device
    cases = list_user_panoramics(session.data_paths) if session.data_paths else list_public_panoramics(held_out=False)
    images = session.prepare_cases(cases, lambda case: case.read_annotated_image(args.numbering).to_standard_scale())
    has_prostheses = any(polygon.label in PROSTHESES for image in images.values() for polygon in image.polygons)
    if not has_prostheses:
        images = {name: replace(image, has_prosthesis_labels=False) for name, image in images.items()}
    held_out = session.split_patients(cases[name].patient for name in images)
    training_images = [image for name, image in images.items() if cases[name].patient not in held_out]
    validation_images = [image for name, image in images.items() if cases[name].patient in held_out]

    if weights := session.initial_weights:
        network = load_network(add_optional_parts(weights, prosthesis_head=has_prostheses), device)
        freeze_first_layers(network)
    else:
        network = create_network(args.encoder, detail_branch=not args.coarse)
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    groups = build_sample_groups(training_images, session.run.steps * args.batch)
    fit_network(network, groups, validation_images, session.run, args.batch)
    session.save_model(export_weights(network))
    if distributed.get_rank() == 0:
        networks = {"bundled model": load_network(choose_weights(KIND), device)} if session.data_paths else {}
        networks["new model"] = network
        scores = [_score_networks(image, networks) for image in validation_images[:MAX_EVALUATED_PATIENTS]]
        session.report_scores("Outlines", scores)


def _score_networks(image: AnnotatedImage, networks: Mapping[str, PanoramicNetwork]) -> dict[str, float]:
    scores: dict[str, float] = {}
    for title, network in networks.items():
        teeth = score_outlines(predict_outlines(network, image.image).outlines, image.outlines)
        scores |= {f"{name}, {title}": value for name, value in summarize_scores(list(teeth.values())).items()}
    return scores


def main(argv: Sequence[str] | None = None) -> None:
    parser = create_parser(__doc__, "directories of labelme files with their images, or a study's manifest")
    parser.add_argument("--numbering", default="auto", choices=("auto", "fdi", "universal"), help="of the labels")
    parser.add_argument("--batch", type=int, default=2, choices=range(1, 257), metavar="N", help="images a step (2)")
    parser.add_argument("--encoder", type=Path, metavar="FILE", help=f"local weights of {PRETRAINED_ENCODER}")
    parser.add_argument("--coarse", action="store_true", help="omit the detail branch from a new network")
    run_trainer(train_model, parser, KIND, steps=5200, rate=2.5e-3, argv=argv)


if __name__ == "__main__":
    main()
