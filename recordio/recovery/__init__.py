"""Finding damage, and getting the intact records out. The public calls are in `api`."""
