"""Publishing in an object store: upload, then one conditional write of the index."""
