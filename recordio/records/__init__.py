"""What a record is made of: field paths, kinds of value, batches and Arrow types."""
