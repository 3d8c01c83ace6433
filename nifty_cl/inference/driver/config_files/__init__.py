"""Describing a run in an INI file."""
