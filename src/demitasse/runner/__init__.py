"""Runs old programs as they are."""
