"""A node's devices: finding them, watching their health, and showing them to processes."""
