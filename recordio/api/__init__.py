"""The public calls that take a path. Each resolves it, and leaves the work to a lower layer."""
