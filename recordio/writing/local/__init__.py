"""Publishing in a local folder: take its lock, then rename."""
