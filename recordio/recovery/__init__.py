"""Finding damage, and getting the intact records out. `recordio.upkeep` has the public calls."""
