"""Teeth found and numbered in an intra-oral scan or a scanned cast."""
