"""Runs old programs as they are."""

from demitasse.runner.enabling import enable

__all__ = ["enable"]
