"""`python -m recordio` is the `recordio` command, for where that is not on the PATH."""

from importlib import import_module

if __name__ == "__main__":
    # By name, since the command has another package name in the source tree.
    import_module("recordio_cli.main").main()
