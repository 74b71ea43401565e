"""Templates of the messages about comparisons, CBCT roots, bone, movement and reports."""

WARNINGS = {
    "crowns_misaligned": "The {jaw} crowns lie {distance_mm:.1f} mm from the reference's, which adds to every error. "
    "Register them by their crowns{cli: (on the command line, --register)}.",
    "teeth_excluded": "Kept out of the means ({reason}): {teeth:teeth}.",
    "root_out_of_bone": "The setup moves the {root} of {fdi:tooth} out of bone by {depth_mm:.1f} mm ({side}).",
    "teeth_moved_since_cbct": "These teeth have moved since the CBCT, so each root follows its own crown, less surely: "
    "{teeth:teeth}.",
    "cbct_roots_truncated": "The CBCT's field of view cuts these roots, so they end too soon: {teeth:teeth}.",
    "cbct_roots_missing": "The CBCT has no root for these crowns, or its tooth does not fit them: {teeth:teeth}.",
    "reference_tooth_moved": "Reference tooth {fdi:tooth} moved {distance_mm:.1f} mm against the others. Choose teeth "
    "that stayed still.",
    "tooth_shape_changed": "Not measured, as the shape differs between the scans (restored, badly segmented or "
    "misnumbered?): {teeth:teeth}.",
    "only_in_first_scan": "Not measured, as only in the first scan: {teeth:teeth}.",
    "only_in_second_scan": "Not measured, as only in the second scan: {teeth:teeth}.",
    "movement_imprecise": "These teeth differ in detail between the scans, as a CBCT's do, so their movements may be "
    "out by 0.5 mm and a few degrees: {teeth:teeth}.",
    # Errors
    "crowns_not_registered": "The {jaw} crowns lie {distance_mm:.1f} mm from the reference's, so the two are not in "
    "the same coordinates. Register them by their crowns{cli: (on the command line, --register)}.",
}

NOTES = {
    "report_no_findings": "Every rule that could be checked is met.",
    "comparison_coordinates": "The compared teeth are in the reference's coordinates. Signed distances are positive "
    "outside its teeth.",
    "crowns_from_cbct": "These crowns were cut from a CBCT and not scanned, so their whole-tooth measures are better "
    "than a scan would give; go by the root's: {teeth:teeth}.",
    "jaw_registered_to_cbct": "The {jaw} jaw is registered to the CBCT by {count} crowns alone, with a residual of "
    "{residual_mm:.2f} mm.",
    "roots_from_cbct": "These roots are the CBCT's, and are not predicted: {teeth:teeth}.",
    "cbct_bone_missing": "The CBCT shows no bone around these teeth: {teeth:teeth}.",
    "bone_caveat": "Bone is as the CBCT shows it: it remodels as teeth move, and thin plates are often missed.",
    "superimposed_on_teeth": "The {jaw} jaw is superimposed on {teeth:teeth}, which are taken to have stayed still.",
    "superimposed_on_best_fit": "The {jaw} jaw is superimposed on the best fit of its teeth, so this is relative "
    "movement only: any movement that they share is missed.",
    "superimposed_on_region": "The {jaw} jaw is superimposed on the marked region, with a residual of "
    "{residual_mm:.2f} mm.",
    "superimposed_by_transform": "The {jaw} jaw is superimposed by the given transform.",
    "superimposed_by_bite": "The {jaw} jaw has no reference of its own and follows the {other_jaw}, so its movements "
    "include any change in the bite. Choose {jaw} reference teeth to leave that out.",
}
