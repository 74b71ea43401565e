"""Teeth found and numbered in raw scans, panoramics and merged CBCT labels."""
