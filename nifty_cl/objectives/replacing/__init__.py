"""Replacing users' operators by work that can be fused, for as long as real calls confirm it."""
