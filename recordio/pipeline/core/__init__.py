"""What every step is built on: the step contract, positions, states and specs."""
