"""Templates of the messages about setups."""

WARNINGS = {
    "arch_irregular": "The {jaw} Little's index stays at {index_mm:.1f} mm, where the aim is {limit_mm} mm.",
    "contact_misaligned": "{first:tooth} and {second:tooth} stay {step_mm:.1f} mm out of line.",
    "space_deficit": "The {jaw} teeth lack about {deficit_mm:.1f} mm of space within the limits.",
    "alignment_incomplete": "{faults:join: } What would help: {remedies:join:; or }.",
    "locked_teeth_overlap": "{first:tooth} and {second:tooth} are locked, and overlap by {depth_mm:.1f} mm as scanned.",
    "teeth_overlap": "{first:tooth} and {second:tooth} overlap by {depth_mm:.1f} mm, because locks or limits leave no "
    "room. Unlock a tooth, widen the limits, or allow reduction or an extraction.",
    "space_remains": "A space of {gap_mm:.1f} mm stays between {first:tooth} and {second:tooth}, because locks or "
    "limits hold the teeth apart. Unlock a tooth, widen the limits, or build up a crown.",
    "overjet_out_of_range": "The overjet is {overjet_mm:.1f} mm, {excess_mm:.1f} mm outside 1 to 4 mm. {remedy} would "
    "correct it; a skeletal discrepancy may need growth modification or surgery.",
    "overbite_out_of_range": "The overbite is {overbite_mm:.1f} mm, {excess_mm:.1f} mm outside 1 to 4 mm. "
    "The rest needs more vertical movement than the teeth plausibly make, or a change in the jaws.",
    "midlines_apart": "The midlines are {offset_mm:.1f} mm apart. About that much reduction in the lower {side} "
    "quadrant, or an extraction on one side, would let them meet.",
    "bolton_discrepancy": "The tooth sizes do not match: the anterior Bolton ratio is {ratio_percent:.1f}%. The {jaw} "
    "front teeth are about {excess_mm:.1f} mm too wide for the others; reduce them, or build the others up, by that "
    "much.",
    "teeth_unseated": "These back teeth miss the opposing jaw: {gaps:join:, }. They need extrusion or building up.",
    "no_antagonist": "No tooth stands opposite {molars:teeth}. A restoration would give it one to bite on.",
    "class_not_reached": "The {side} {tooth_type}s stay {offset_mm:.1f} mm from Class {target}, in the Class "
    "{direction} direction. {remedy}",
    "crossbite_remains": "A {kind} remains at {crossed:teeth}. Cross elastics or another arch width would correct it; "
    "a skeletal discrepancy may need palatal expansion or surgery.",
    "teeth_blocked_out": "Left outside the arch, because the neighbours leave no space: {blocked:teeth}. Such a tooth "
    "is usually extracted. To align it, extract a neighbour or choose the scope all{cli: ({--scope} all)}.",
    "tooth_moved_far": "{fdi:tooth} moves {distance_mm:.1f} mm across the arch, which its root may not follow. Compare "
    "a setup in which it or a premolar is extracted.",
    "spacing_remains": "About {spacing_mm:.1f} mm of {jaw} spacing remains. Build up the crowns, or unlock teeth.",
    "target_missed": "The {name} is {value_mm:.1f} mm, where the target is {target_mm:g} mm. Locks, limits or tooth "
    "sizes prevent it: unlock teeth, widen the limits, or allow reduction or an extraction.",
    "space_width_missed": "The space for {missing:teeth} is {width_mm:.1f} mm wide, where the target is "
    "{target_mm:.1f} mm. Unlock teeth, widen the limits, or allow reduction.",
    "limit_exceeded": "The limit of {limit_mm:g} mm on {jaw} {movement} is passed by {excess_mm:.1f} mm. "
    "Unlock a tooth.",
    "stages_collide": "Staging found no path that keeps {colliding:teeth} clear of each other, so they overlap in some "
    "stages. Unlock their neighbours, or plan their movement by hand.",
    "jaws_not_in_occlusion": "The jaws are not in occlusion (they are apart, or pass into each other), so each is "
    "arranged alone and nothing is measured between them. Register them to a bite scan to arrange the bite.",
    "setup_unrefined": "This is the network's answer alone: teeth may overlap, and the limits are not applied.",
}

NOTES = {
    "tooth_gap": "{fdi:tooth} ({gap_mm:.1f} mm)",
    "remedy_unlock": "unlocking {locked:teeth}",
    "remedy_all_teeth": "the scope all, which also treats the back teeth",
    "remedy_spare_reduction": "{amount_mm:.1f} mm of the {spare_mm:.1f} mm of interproximal reduction still available",
    "remedy_premolar_space": "extracting two {jaw} premolars (about 14 mm)",
    "remedy_wider_limits": "a wider arch or wider limits",
    "remedy_reduction": "About {amount_mm:.1f} mm of {jaw} interproximal reduction",
    "remedy_extraction": "Extracting two {jaw} premolars",
    "remedy_one_jaw_extraction": "Extracting in the {jaw} jaw alone, or another molar class,",
    "remedy_elastics": "Class {direction} elastics, or more distalisation of the {jaw} teeth, would correct it.",
    "remedy_class_extraction": "Extracting a premolar in the {jaw} jaw would correct it; a skeletal Class {direction} "
    "may need growth modification or surgery.",
    "space_analysis": "The {jaw} arch goes from {before} to {after}. Space gained: {sources:join:, }.",
    "crowding_amount": "{amount_mm:.1f} mm of crowding",
    "spacing_amount": "{amount_mm:.1f} mm of spacing",
    "space_source": "{name} {amount_mm:+.1f} mm",
    "limit_reached": "The limit of {limit_mm:g} mm on {jaw} {movement} was reached.",
    "bone_limit_reached": "The bone limits the movement of {limited:teeth}.",
    "apex_limit_reached": "The limit on apex travel was reached by {limited:teeth}.",
    "input_overlaps_kept": "The closed crowns of {overlapping:teeth} overlap their neighbours in the input. That is "
    "taken as interproximal reduction that is already planned, and is kept.",
    "posterior_occlusion_kept": "The setup has three lower incisors, so the premolars and molars keep their occlusion. "
    "Choose the scope all{cli: ({--scope} all)} to treat them too.",
    "space_kept": "The space of the missing {missing:teeth} is kept ({width_mm:.1f} mm).",
    "space_too_narrow": "The space of the missing {missing:teeth} is too narrow to keep ({width_mm:.1f} mm), and is "
    "closed.",
    "teeth_partly_erupted": "Little is seen of {partial:teeth}. Room is left for a whole crown, which may show as a "
    "gap.",
    "teeth_impacted": "Left in place as impacted or barely erupted: {impacted:teeth}. Extract or place them to plan "
    "otherwise.",
    "bite_registered": "The lower jaw is registered to the bite scan (mean distance {upper_mm:.2f} mm for the upper "
    "teeth, {lower_mm:.2f} mm for the lower). Results start from that position.",
}
