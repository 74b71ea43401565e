"""Many cases at once: a job over a folder or the study over a manifest, with one table and a summary."""
