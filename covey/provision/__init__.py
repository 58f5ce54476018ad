"""Nodes on demand: starts them when waiting work could use them, and ends idle ones."""
