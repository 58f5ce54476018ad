"""The node runtime: launching, supervision, output and devices on one machine."""
