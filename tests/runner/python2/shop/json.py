"""Hides the standard module of this name, within the package."""
