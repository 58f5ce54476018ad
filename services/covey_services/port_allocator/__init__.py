"""Ports: pools and leases."""
