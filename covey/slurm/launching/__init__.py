"""The commands that start work, and the process that stands for a job on its first node."""
