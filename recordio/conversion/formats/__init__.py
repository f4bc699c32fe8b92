"""One module per kind of source. Each has `plan(paths, request) -> Source`."""
