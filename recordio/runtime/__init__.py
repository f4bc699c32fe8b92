"""Threads, child processes and forks. No other package starts a thread or a process."""
