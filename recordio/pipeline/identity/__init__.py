"""Telling whether two runs of a program were given the same functions and values.

An identity maps a name for each thing that decides a function's results, such as "fn > limit",
to a digest of it. Only the names that two identities share are compared. That leaves out whatever
one of them couldn't vouch for, such as a counter, or code compiled by another version of Python.

Nothing here calls a user's function, property or repr.
"""
