"""The log as history: export, the state at any moment, a job's story, and timelines."""
