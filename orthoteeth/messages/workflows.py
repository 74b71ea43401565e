"""Templates of the messages about whole workflows, stages and progress checks."""

WARNINGS: dict[str, str] = {
    "movement_difficult": "Aligners often achieve only part of the planned {movement} of {teeth:teeth}. "
    "Consider attachments, auxiliaries or a refinement.",
    "reduction_inaccessible": "The reduction between {first:tooth} and {second:tooth} is needed by stage {stage}, "
    "while the two teeth still overlap. Reduce it in steps with a strip, or make the space elsewhere.",
    "teeth_not_tracking": "These teeth are {status}, by more than 0.5 mm or 2°: {teeth:teeth}.",
    "no_stage_fits": "The {jaw} teeth are {residual_mm:.1f} mm on average from the nearest stage, so they are not "
    "following this plan. Check that it is the plan in use, or restage.",
    "restaged_without_teeth": "The new stages leave {teeth:teeth} in place, since the scan could not be matched with "
    "the plan there. Scan again, or arrange the new scan.",
}

NOTES: dict[str, str] = {
    "stored_text": "{text}",
    "stored_text_with_names": "{text}: {names:private}.",
    "stored_text_with_hint": "{text}{cli:{hint}}{remainder}",
    "in_input": "In {source}: {message}",
    "in_file": "{path:private}: {message}",
    "outlines_detected": "Found on the panoramic, and model-labelled: {teeth:teeth}.",
    "outline_flagged": "On the panoramic, {message}",
    "flagged_outlines_unused": (
        "Doubtful outlines guide no root. To use them, check them and give them as drawn outlines."
    ),
    "images_skipped": "Images in the folder were passed over. To outline a panoramic, give it as an input.",
    "correction_options": "Correct teeth with --renumber, --merge and --confirm, and outlines in labelme.",
    "options_are_fdi": "Teeth in options are FDI numbers too: {names:join:; }.",
    "fdi_number_meaning": "{fdi} is the {name}",
    "stage_not_in_plan": "The plan has {count} stages, and so no stage {stage}. Check the number, or leave it out.",
    "stage_reached": "The teeth fit stage {stage} of {count} best.",
    "plan_has_no_stages": "The plan has no stages, so teeth are judged against an even movement to the setup.",
    "superimposed_on_stage": "The {jaw} jaw is superimposed on the stage that fits it best. An error that all its "
    "teeth share is missed.",
    "restaged": "These stages lead from the later scan to the stored target, in the stored plan's coordinates.",
    "reductions_done": "Taken as reduced already: {contacts:join:, }.",
    "contact": "{first:tooth}-{second:tooth}",
    "synthetic_patient": (
        "The patient is synthetic: its teeth were generated from statistical models, and belong to nobody."
    ),
}
