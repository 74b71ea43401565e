"""Single numbered teeth from a CBCT label that holds all the teeth of a jaw."""
