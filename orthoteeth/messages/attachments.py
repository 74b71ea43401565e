"""Templates of the messages about attachments."""

WARNINGS: dict[str, str] = {
    "attachment_blocked_before": "touches {fdi:tooth} at the start: bond it once the teeth are apart, or move it",
    "attachment_blocked_after": "touches {fdi:tooth} in the setup: move it, or remove it before the last stages",
    "attachment_near_edge": "is close to the gum or the crown's edge: check that it can be bonded",
    "attachment_exists": "gets no new one, since the scan shows an attachment or bracket on it: choose a shape to add "
    "one all the same",
    # Errors
    "attachment_shape_unknown": "The attachment of {fdi:tooth} has the unknown shape {shape}. Choose vertical, "
    "horizontal, bevelled or none.",
    "attachment_off_crown": "The attachment of {fdi:tooth} lies off the facial surface. Move it toward the middle.",
}

NOTES: dict[str, str] = {
    "attachment_chosen": "chosen by the user",
    "attachment_rotation": "rotation of {angle:.0f}°",
    "attachment_translation": "mesiodistal movement of {distance:.1f} mm",
    "attachment_extrusion": "extrusion of {distance:.1f} mm",
    "attachment_tip": "tip of {angle:.0f}°",
    "attachment_torque": "torque of {angle:.0f}°",
    "attachment_retention": "retention while {fdi:tooth} is intruded",
}
