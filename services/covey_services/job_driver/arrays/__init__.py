"""Arrays: many tasks streamed through a few held slots, which are called lanes."""
