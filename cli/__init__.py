"""The `recordio` command."""
