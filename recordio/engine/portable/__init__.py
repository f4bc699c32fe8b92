"""Plain twins of the compiled kernels: the oracle in tests, and the fallback with no compiler."""
