"""From positions to checked records: opening shards, fetching, and decoding."""
