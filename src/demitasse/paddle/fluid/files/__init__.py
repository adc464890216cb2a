"""Fluid's files: their formats, and saving and loading them."""
