"""The four services, as pure cores, and the runner that connects them to the log."""
