"""One module per command. Each has a function `run`, whose docstring is the help text."""
