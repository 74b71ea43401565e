"""Templates of the messages about outlining teeth on a panoramic, and about the device that runs a network."""

WARNINGS = {
    "panoramic_mirrored": "The panoramic seems mirrored: its gaps are on the other side from the scan's, at "
    "{teeth:teeth}. Check that it is this patient's, and flip it so that the right (R) is on the left.",
    "panoramic_lacks_teeth": "The panoramic seems to be another patient's: it shows neither teeth nor prostheses at "
    "{teeth:teeth}, which the scan has. Check the patient and the scan's numbers. If these are implants or pontics, "
    "mark them so; if the image is too poor to show them, leave it out.",
    "panoramic_contradicts_crowns": "The panoramic seems to be another patient's: the widths, tips and gaps of its "
    "outlines do not fit the scanned crowns, least of all at {teeth:teeth}. Check the patient and the numbers. If the "
    "teeth have moved much since it was taken, leave it out.",
    "identity_doubtful": "The panoramic may be another patient's, and the identity is unverified: its outlines fit "
    "the scanned crowns poorly, least of all at {teeth:teeth}. Check that both are of this patient.",
    "scan_only_teeth": "These scanned teeth were not found on the panoramic: {teeth:teeth}. Check that it is this "
    "patient's.",
    "panoramic_shows_implants": "The panoramic shows implants in place of these scanned teeth: {teeth:teeth}.",
    "panoramic_shows_pontics": "The panoramic shows a bridge without roots at these scanned teeth: {teeth:teeth}.",
    # The reasons of quality flags, which follow a tooth's number.
    "outline_truncated": "runs past the image's edge, so its root may be longer than its outline",
    "outline_renumbered": "was numbered after the scan: on the panoramic alone it looks like {fdi:tooth}",
    "outline_on_prosthesis": "overlaps an implant or a bridge, which hides its true outline",
    "outline_omits_crown": "ends at an artificial crown or a filling, so it is shorter than the tooth",
    "outline_faint": "is faint, and may be no tooth",
    "outline_number_ambiguous": "may have another number",
    "outline_unclear": "has an unclear outline",
}

NOTES = {
    "panoramic_only_teeth": "Only the panoramic shows these teeth, so they may be unerupted: {teeth:teeth}.",
    "teeth_outside_panoramic": "These scanned teeth lie outside the panoramic: {teeth:teeth}.",
    "identity_unverified": "The patient's identity is unverified. The panoramic does not contradict the scan, but "
    "another patient's often does not either: check that both are of this patient.",
    "panoramic_negative": "The image is a negative, with dark teeth, and was read as one.",
    "gpu_out_of_memory": "The GPU ran out of memory, so the CPU did the work. Close other programs that use the GPU.",
    "gpu_failed": "The GPU failed, so the CPU did the work. Update the GPU's driver and PyTorch, or choose the CPU as "
    "the device.",
}
