"""The Logic and Widget classes of Tooth Inpainting, which are imported on first use."""
