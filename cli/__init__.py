"""The `recordio` command. Imports within it are relative, as it is installed as recordio_cli."""
