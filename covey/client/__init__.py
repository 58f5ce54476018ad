"""The Python client. The command line is built on it."""
