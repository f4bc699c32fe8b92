"""From records to committed shards."""
