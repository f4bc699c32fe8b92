"""The steps. Each has a file, and its helpers' files begin with its name."""
