"""Cores, memory and devices: placement and the queue."""
