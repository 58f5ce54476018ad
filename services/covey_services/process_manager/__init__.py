"""Processes, and whether their nodes are alive."""
