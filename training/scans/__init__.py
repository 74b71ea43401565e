"""Training and scoring the segmentation of intra-oral scans."""
