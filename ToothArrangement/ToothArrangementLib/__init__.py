"""The Logic and Widget classes of Tooth Arrangement, which are imported on first use."""
