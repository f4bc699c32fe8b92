"""Speed and memory beside the peers. `make bench` runs it; docs/performance.md has the method."""
