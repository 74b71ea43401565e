"""One picture of a case in the standard dental views: before, after, and with roots."""

from collections.abc import Mapping

from PIL import Image, ImageDraw, ImageFont

from orthoteeth import DISCLAIMER
from orthoteeth.anatomy.numbering import ROWS, Jaw
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.result import Reconstruction
from orthoteeth.reporting.coloured_teeth import (
    WIDTH,
    ColouredTeeth,
    Frames,
    colour_treatment,
    compute_view_frames,
    draw_view,
)
from orthoteeth.threads import map_in_threads
from orthoteeth.treatment.model import TreatmentModel

_BACKGROUND, _TEXT, _MUTED_TEXT = "#20252e", "#f2f2f2", "#9aa4b2"
_TOP, _BOTTOM = 120, 50  # in pixels

type View = tuple[str, tuple[Jaw, ...]]  # a direction, and the jaws that are shown


def draw_case(
    meshes: Mapping[int, Mesh],
    transforms: Mapping[int, Array] | None,
    roots: Reconstruction | None,
    title: str,
    *,
    in_occlusion: bool,
    treatment: TreatmentModel | None = None,
) -> Image.Image:
    """Draw a column for the input, one for the setup if there are `transforms`, and one for any `roots`.

    The jaws are drawn together only if `in_occlusion`. A `treatment` adds the gum to the first two columns.
    """
    frames = compute_view_frames(meshes)
    before, after = colour_treatment(meshes, transforms, treatment)
    groups: list[tuple[Jaw, ...]] = [(*frames,)] if in_occlusion else [(jaw,) for jaw in frames]
    side_views: list[View] = [(direction, jaws) for direction in ("front", "right", "left") for jaws in groups]
    views: list[View] = [*side_views, *((jaw, (jaw,)) for jaw in frames)]
    columns: dict[str, tuple[ColouredTeeth, list[View]]] = {"Before" if transforms else "Input": (before, views)}
    if transforms:
        columns["After"] = after, views
    if roots:
        teeth = before.add_roots(roots)
        source = "CBCT" if all(tooth.has_cbct_root for tooth in roots.teeth.values()) else "estimated"
        columns[f"With {source} roots"] = teeth.moved(transforms) if transforms else teeth, side_views
    keys = [(name, view) for name, (_, views) in columns.items() for view in views]
    drawn = map_in_threads(lambda key: _draw_labelled_view(columns[key[0]][0], *key[1], frames), keys)
    images = {name: [drawn[name, view] for view in views] for name, (_, views) in columns.items()}
    height = max(sum(image.height for image in column) for column in images.values())
    picture = Image.new("RGB", (WIDTH * len(columns), _TOP + height + _BOTTOM), _BACKGROUND)
    _draw_text(picture, picture.width / 2, 34, title, 30, _TEXT)
    _draw_text(picture, picture.width / 2, picture.height - 26, DISCLAIMER, min(17, picture.width // 48), _MUTED_TEXT)
    for index, (name, column) in enumerate(images.items()):
        _draw_text(picture, WIDTH * (index + 0.5), _TOP - 26, name, 24, _TEXT)
        top = _TOP
        for image in column:
            slot = height * image.height // sum(view.height for view in column)
            picture.paste(image, (WIDTH * index, top + (slot - image.height) // 2), image)
            top += slot
    return picture


def _draw_labelled_view(teeth: ColouredTeeth, direction: str, jaws: tuple[Jaw, ...], frames: Frames) -> Image.Image:
    image = draw_view([teeth], direction, jaws, frames)
    if direction in ROWS:
        _draw_text(image, WIDTH / 2, image.height / 2, direction.capitalize(), 18, _MUTED_TEXT)
    elif direction != "front":
        _draw_text(image, 30, 16, direction.capitalize(), 18, _MUTED_TEXT)
    return image


def _draw_text(image: Image.Image, x: float, y: float, text: str, size: int, colour: str) -> None:
    ImageDraw.Draw(image).text((x, y), text, colour, ImageFont.load_default(size), anchor="mm")
