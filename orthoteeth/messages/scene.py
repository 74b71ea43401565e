"""Templates of the messages about corrections and results in Slicer's scene."""

WARNINGS: dict[str, str] = {
    "roots_detached": "The roots of {teeth:teeth} do not follow the setup: the input changed between the two runs.",
}

NOTES: dict[str, str] = {
    "scene_corrected": "{subject} corrected by the user: {changes:join:, }.",
    "scene_tooth_renumbered": "{old:tooth} became {new:tooth}",
    "scene_tooth_confirmed": "{fdi:tooth} was confirmed",
    "scene_tooth_dropped": "{fdi:tooth} was dropped",
    "scene_tooth_merged": "{fdi:tooth} was merged into {into:tooth}",
}
