"""Jobs: their attempts, retries and outcomes."""
