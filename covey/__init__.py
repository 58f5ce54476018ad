"""covey: a cluster runtime for GPU machines."""
