"""Samples of the exact posterior, and the evidence."""
