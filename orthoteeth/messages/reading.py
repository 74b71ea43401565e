"""Templates of the messages about reading input files."""

_CHOOSE = "Choose the numbering{cli: (on the command line, {--numbering} fdi or {--numbering} universal)}."
_RENUMBER = "Correct the numbers{cli: (on the command line, {--renumber} OLD:NEW)}."
_NOT_INDICES = "Default names such as Segment_1 are not tooth numbers. "
_CHECK_SCALE = "Correct the scale of the export, or the voxel size and slice spacing of the label map."

WARNINGS: dict[str, str] = {
    "tooth_flagged": "{fdi:tooth} {reason}.",
    "tooth_unconfirmed": "is not confirmed as a permanent tooth",
    "teeth_transposed": "{first:tooth} and {second:tooth} lie in each other's place. Check their numbers: they are "
    "taken as transposed teeth.",
    # Errors
    "file_unusable": "{path:private} {problem}",
    "file_unreadable": "Cannot read {path:private}: {cause}. Check the path and its permissions.",
    "image_as_teeth": "{path:private} is not in a format that holds teeth. A panoramic goes beside them"
    "{cli: (on the command line, after --panoramic)}. Extract or export one patient's {formats}.",
    "teeth_absent": "Cannot {action} {absent:teeth}: not in the input. Choose among {present:teeth} (FDI numbers).",
    "units_wrong": "The teeth are about {size:.2g} mm across, so their unit seems to be {likely}, not {units}. Export "
    "them in millimetres{cli: (or, on the command line, add {--units} {likely})}.",
    "numbering_ambiguous": "The numbers {numbers} fit FDI and Universal numbering about equally. " + _CHOOSE,
    "numbering_invalid": "{numbers} are not tooth numbers in {scheme}. Number the teeth in FDI or Universal. "
    + _CHOOSE,
    "numbering_shifted": "The teeth read as FDI {teeth:teeth} have the shapes and spacing of {likely:teeth} of the "
    "{jaw} jaw. " + _NOT_INDICES + _RENUMBER,
    "numbering_implausible": "The teeth read as FDI {teeth:teeth} have the shapes and positions of other teeth. "
    + _NOT_INDICES
    + _RENUMBER,
    "size_implausible": "The {jaw} teeth have {ratio:.0%} of the usual {dimension}. " + _CHECK_SCALE,
    "teeth_oversized": "The numbered parts are too large for teeth. " + _CHECK_SCALE,
    "coordinates_normalized": "The coordinates are normalised to a size of 1, so no unit gives the true scale. Export "
    "the original in millimetres.",
    "number_repeated": "{names:private} have the same tooth number. Remove or renumber one of them, and give the files "
    "of one patient and one visit only.",
    "tooth_repeated": "{names:private} are one tooth under two numbers. Remove the wrong one.",
    "teeth_misplaced": "{names:private}: up to {distance_mm:.0f} mm from where FDI {teeth:teeth} would lie in this "
    "arch. The numbers are wrong, or the files do not share one coordinate system. " + _RENUMBER,
    "teeth_in_other_jaw": "{names:private} cannot have a number of the {jaw} jaw: it lies in the other jaw. "
    + _RENUMBER,
    "jaw_mirrored": "Left and right are mirrored in the {jaw} jaw alone. " + _RENUMBER,
    "sides_mirrored": "Left and right are mirrored: the teeth numbered as the patient's left lie on the right. If the "
    "scan is flipped, export it again. If only the numbers are, swap the sides"
    "{cli: (on the command line, {--mirrored})}.",
    "sides_not_mirrored": "Left and right are mirrored once the sides are swapped, so the numbers were right. Do not "
    "swap them{cli: (on the command line, leave out {--mirrored})}.",
    "too_few_teeth": "Too few teeth: only FDI {teeth:teeth}. Give at least {minimum} of one jaw. {notes:join: }",
    "no_teeth": "No separate, numbered permanent teeth were found. Put each tooth's number in its name or its label "
    "value, or have a scan of the whole jaw segmented{cli: (on the command line, orthoteeth segment)}. {notes:join: }",
    "jaw_scanned_twice": "{names:private} both show the {jaw} jaw. Give one scan of each jaw.",
}

NOTES: dict[str, str] = {
    "numbering_fdi": "Numbering: FDI, {evidence}.",
    "numbering_converted": "Numbering: {scheme}, {evidence}. Results use FDI numbers.",
    "sides_swapped": "The numbers of left and right are swapped, as chosen.",
    "units_converted": "Coordinates are converted from {units} to mm, and so are the results.",
    "parts_omitted": "Left out, {reason}: {names:private}.",
    "part_is_structure": "as {structure}",
    "part_too_large": "too large for a tooth (gum, bone, unsegmented teeth, a bite scan or a second copy)",
    "part_too_small": "empty or a speck",
    "part_unnumbered": "without a tooth number",
    "sparse_jaw_omitted": "Left out, as too few teeth to orient their jaw: {teeth:teeth}.",
    "kind_from_name": "{fdi:tooth} is marked as {kind} by its name.",
    "scan_model_labelled": "The {jaw} scan's teeth are model-labelled.",
    "numbers_changed": "Changed, as chosen: {changes:join:, }.",
    "tooth_renumbered": "{old:tooth} to {new:tooth}",
    "tooth_dropped": "{old:tooth} to gum",
}
