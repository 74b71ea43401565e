"""The colours of teeth, shared by pictures and Slicer. Channels run from 0 to 1."""

from orthoteeth.anatomy.numbering import get_tooth_position

type Colour = tuple[float, float, float]

PREDICTED_ROOT: Colour = (0.93, 0.70, 0.52)
CBCT_ROOT: Colour = (0.62, 0.78, 0.90)
FIRST_SCAN: Colour = (0.60, 0.75, 0.95)
SECOND_SCAN: Colour = (0.98, 0.78, 0.45)
ENAMEL: Colour = (0.98, 0.96, 0.89)
GINGIVA: Colour = (0.90, 0.56, 0.57)
GIVEN_OUTLINE: Colour = (0.25, 0.80, 0.95)
PROJECTED_OUTLINE: Colour = (1.00, 0.62, 0.15)

# Tints of enamel, from the central incisor to the third molar, that distinguish adjacent teeth.
_COLOURS_BY_POSITION: tuple[Colour, ...] = (
    ENAMEL,
    (0.84, 0.91, 0.97),
    (0.98, 0.88, 0.72),
    (0.84, 0.94, 0.84),
    (0.97, 0.86, 0.86),
    (0.97, 0.94, 0.76),
    (0.87, 0.85, 0.96),
    (0.80, 0.93, 0.92),
)


def get_tooth_colour(fdi: int) -> Colour:
    return _COLOURS_BY_POSITION[get_tooth_position(fdi) - 1]
