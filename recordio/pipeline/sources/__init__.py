"""The steps that have no input: stored records, Python sequences and file lists."""
