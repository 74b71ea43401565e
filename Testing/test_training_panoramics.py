"""The panoramic trainer: its targets, and a short run on a user's labelme files."""

import json

import pytest
import torch
from panoramic_inputs import simulate_panoramic
from PIL import Image

from orthoteeth.segmentation.panoramics.pipeline import segment_panoramic
from training.panoramics import train
from training.panoramics.augmentation import RandomWarp
from training.panoramics.data import list_user_panoramics
from training.panoramics.metrics import score_outlines, summarize_scores
from training.panoramics.samples import UNNUMBERED
from training.panoramics.targets import rasterize_polygons


@pytest.fixture(scope="module")
def simulation(whole_teeth):
    return simulate_panoramic(whole_teeth)


def write_labelme(path, shapes, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"imagePath": "C:\\elsewhere\\x.png", "imageHeight": image.shape[0], "imageWidth": image.shape[1]}
    polygons = [{"label": str(label), "points": points.tolist()} for label, points in shapes]
    path.write_text(json.dumps(header | {"shapes": polygons}))
    Image.fromarray(image).save(path.with_suffix(".png"))


def test_rasterized_polygon_has_its_exact_area():
    triangle = torch.tensor([(2.3, 1.2), (14.6, 1.2), (7.0, 18.7)])
    for polygon in (triangle, triangle.flip(0)):
        assert float(rasterize_polygons(polygon, (20, 16)).sum()) == pytest.approx(12.3 * 17.5 / 2, abs=0.01)


def test_warp_moves_images_and_points_alike():
    torch.manual_seed(0)
    image = torch.zeros(500, 1100, dtype=torch.uint8)
    image[197:204, 697:704] = 255
    warp = RandomWarp(torch.tensor([(550.0, 250.0)] * 3))
    points = warp.warp_points(torch.tensor([[(700.0, 200.0)]] * 3))[:, 0]
    for crop, point in zip(warp.warp_images([image] * 3)[:, 0], points, strict=True):
        ys, xs = ((torch.arange(size) + 0.5 - size / 2) / 2 for size in crop.shape)
        centroid = torch.stack([crop.sum(0) @ xs, crop.sum(1) @ ys]) / crop.sum()
        assert (centroid - point).abs().max() < 0.1


def test_manifest_case_keeps_prostheses_and_duplicate_labels(simulation, tmp_path):
    image, outlines = simulation
    relabelled = {36: "Implant", 46: 47}
    write_labelme(
        tmp_path / "Bob.json", [(relabelled.get(fdi, fdi), points) for fdi, points in outlines.items()], image
    )
    (tmp_path / "study.csv").write_text("patient,panoramic,outlines\nBob,Bob.png,Bob.json\n")
    (case,) = list_user_panoramics([tmp_path / "study.csv"]).values()
    labels = [polygon.label for polygon in case.read_annotated_image().polygons]
    assert case.patient == "Bob"
    assert labels == [*sorted(outlines.keys() - {36, 46, 47}), UNNUMBERED, UNNUMBERED, "implant"]


def test_fine_tuning_on_labelme_files(simulation, tmp_path, capsys):
    image, outlines = simulation
    for name in ("Ann/2020", "Ann/2023", "Bob", "resized", "no image"):
        write_labelme(tmp_path / "data" / f"{name}.json", outlines.items(), image)
    Image.fromarray(image[::2]).save(tmp_path / "data" / "resized.png")
    (tmp_path / "data" / "no image.png").unlink()

    train.main([str(tmp_path / "data"), "-o", str(tmp_path / "lab.npz"), "--fine-tune", "--steps", "2"])
    output = capsys.readouterr().out
    assert "was not drawn on an image of 1120 x 280" in output and "no image.json was not found" in output
    assert "Training on 1 patients, and validating on 1" in output and "Dice, bundled model" in output
    predicted = segment_panoramic(image, models=[tmp_path / "lab.npz"]).outlines
    assert summarize_scores(list(score_outlines(predicted, outlines).values()))["Dice"] > 0.85
