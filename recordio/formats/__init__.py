"""The formats that can be read. `registry.py` lists them, and says what each module provides."""
