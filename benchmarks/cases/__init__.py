"""Each module has a function `run(folder)`, which yields rows. The folder is for its files."""
