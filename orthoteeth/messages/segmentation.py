"""Templates of the messages about segmenting scans and merged CBCT labels."""

_CHOOSE_JAW = "If that is wrong, choose the jaw{cli: (on the command line, --jaw)}."

WARNINGS: dict[str, str] = {
    "number_ambiguous": "may have another number",
    "tooth_drifted": "may have another number: a similar tooth beside it may be missing, and its space partly closed",
    "tooth_missed": "The surface between {first:tooth} and {second:tooth} is as high as a crown, but got no number. "
    "A tooth may have been missed, so check the scan there.",
    "scan_inside_out": "The {jaw} scan is inside out: its faces point inward. If it was mirrored on export, its left "
    "and right are swapped. Check one tooth against the patient, and if so export the scan again.",
    "crown_misfit": "does not fit a permanent {tooth_name}: it may be {causes} or misnumbered",
    "crown_incomplete": "is barely erupted, or only partly scanned",
    "piece_misfit": "has the shape of no permanent tooth: it may be a primary tooth, an implant, or badly cut",
    "piece_unusual": "has an unusual shape, so check its borders",
    "row_too_short": "is one of too few teeth to be sure of their side and numbers",
    "not_a_scan": "{name:private} does not look like a scan of one jaw with at least {min_count} teeth. "
    "Give the upper and the lower scan as separate meshes, or number the teeth yourself.",
    "too_many_crowns": "{name:private} has more crowns than fit into one arch, as a bite scan or both jaws together "
    "have. Give the upper and the lower scan as separate meshes.",
    "scan_units_wrong": "{name:private} is {size_mm:.3g} mm across, so if it is a jaw its unit is {likely}, not "
    "{units}. Export it in millimetres{cli: (or, on the command line, add {--units} {likely})}.",
    "label_not_teeth": "{names:private} could not be split into a row of teeth. Give a label of whole teeth without "
    "bone, or number the teeth in the Segment Editor.",
    "jaws_fused": "{names:private} has upper and lower teeth fused together. Give each jaw's teeth their own label.",
    "jaw_labelled_twice": "{names:private} hold the same jaw twice. Give each jaw's teeth once.",
    "row_side_unknown": "{names:private}: a run of back teeth does not show which side it is from. Give a label that "
    "reaches the incisors, or number the teeth in the Segment Editor.",
}

NOTES: dict[str, str] = {
    "chosen_jaw_unlikely": "The scan is numbered as the {jaw} jaw, as chosen, but it looks like the {other}.",
    "jaw_misnamed": "A scan that is named {other} has the teeth of the {jaw} jaw, and is numbered so. " + _CHOOSE_JAW,
    "jaw_ambiguous": "A scan is taken as the {jaw} jaw, but that is uncertain. " + _CHOOSE_JAW,
    "side_ambiguous": "It is uncertain which side of the {jaw} jaw the scan shows. Check the numbers.",
    "teeth_not_found": "No tooth was found in the scan for {teeth:teeth}. Check that the patient has none there.",
    "merged_labels_split": "The teeth were split from merged labels, and are model-labelled.",
    "pieces_omitted": "{volume:.0f} mm³ of the merged labels got no number and were left out. Look for extra teeth.",
}
