"""Templates of the messages about reconstructed roots."""

WARNINGS = {
    "no_root_for_unconfirmed": "These crowns fit no permanent tooth and may be primary, so they get no root: "
    "{teeth:teeth}. Confirm those that are permanent in the tooth chart"
    "{cli: (on the command line, --confirm {argument})}.",
    "no_reliable_axis": "These crowns give no reliable long axis, so they get no root: {teeth:teeth}. They may be "
    "stumps, barely erupted, severely tilted or wrongly segmented.",
    "atypical_crown_width": "These crowns are far wider or narrower than their numbers suggest (primary, restored or "
    "misnumbered teeth?), so their roots are doubtful: {teeth:teeth}.",
    "outlines_rejected": "Outlines that do not fit their crowns were left out; check their numbers and shapes: "
    "{teeth:teeth}.",
    "roots_overlap": "The {source} roots of {first:tooth} and {second:tooth} overlap by {depth:.1f} mm in the setup.",
    "roots_diverge": "The {source} roots of {first:tooth} and {second:tooth} diverge by {angle:.0f}° in the setup.",
    "roots_converge": "The {source} roots of {first:tooth} and {second:tooth} converge by {angle:.0f}° in the setup.",
    "outlines_do_not_fit": "The outlines of {teeth:teeth} do not fit these crowns. Check that the panoramic is this "
    "patient's, the right way round and rightly numbered, or leave the outlines out.",
    "outlines_of_other_teeth": "No outline is of a tooth that gets a root: the outlines are of {outlined:teeth}, and "
    "the teeth are {teeth:teeth}. Check the numbering, or leave the outlines out.",
    "outlines_mirrored": "The outlines are mirrored: the patient's right teeth (quadrants 1 and 4) must be on the "
    "image's left. Flip the image and outline it again, or correct the numbers.",
    "outline_gaps_mirrored": "The outlines seem mirrored: {outlined:teeth} are outlined but missing from the scan, "
    "while {scanned:teeth} are scanned but not outlined. Check the image's left and right.",
    "outlines_upside_down": "The outlines are upside down: the upper teeth lie below the lower. Correct the image or "
    "the numbers.",
    "no_connected_crown": "Tooth {fdi:tooth} has no connected crown to build a root on. Repair its mesh, or leave it "
    "out.",
    "invalid_root_count": "Tooth {fdi:tooth} ({name}) cannot be given {count} roots. Choose {allowed:join: or }.",
}

NOTES = {
    "roots_are_estimates": "Predicted roots are estimates: they cannot exclude resorption or contact between roots.",
    "uncertainty_band": "The uncertainty is the half-width of a 90% band, calibrated on simulation.",
    "no_root_for_artificial": "Implants and pontics get no root: {teeth:teeth}.",
    "crowns_cut_at_gum_line": "Whole or closed teeth were cut at an estimated gum line, and their roots predicted "
    "anew, in place of any roots that the input has: {teeth:teeth}.",
    "teeth_without_outline": "These teeth have no outline, so their roots follow their crowns and the other teeth: "
    "{teeth:teeth}.",
}
