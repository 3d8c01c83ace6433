"""Models at a position: compiled where that pays, and applied as they are elsewhere."""
