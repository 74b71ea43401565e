"""The crown model: templates, learning from real scans, frames and landmarks."""
