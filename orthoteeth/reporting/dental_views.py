"""The standard dental views, shared by pictures and Slicer's camera."""

# Each view's right and up, in a jaw frame (x to the patient's left, y backward, z up).
DENTAL_VIEWS = {
    "front": ((1, 0, 0), (0, 0, 1)),
    "right": ((0, -1, 0), (0, 0, 1)),
    "left": ((0, 1, 0), (0, 0, 1)),
    "upper": ((1, 0, 0), (0, -1, 0)),
    "lower": ((1, 0, 0), (0, 1, 0)),
}
