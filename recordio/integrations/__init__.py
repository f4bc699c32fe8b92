"""Other frameworks. `torch` and `ray` are public, and each needs the extra of its name."""
