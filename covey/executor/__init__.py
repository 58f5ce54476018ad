"""A `concurrent.futures.Executor` whose calls are jobs. Each job imports this, so it is empty."""
