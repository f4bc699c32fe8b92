"""From split text such as train[:50%] to ranges of records in files. No I/O."""
