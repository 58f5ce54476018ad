"""Messages, the job specification and routing keys: all that crosses the broker."""
