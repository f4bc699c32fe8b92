"""The compiled kernels. Each `.pyi` file documents the interface that its twin shares."""
