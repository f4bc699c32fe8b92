"""The formats that can be read, and how each is recognized."""
