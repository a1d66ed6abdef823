"""Integral images: their grid, their views and their volume."""
