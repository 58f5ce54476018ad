"""A read-only web page of the cluster and its past, and metrics for Prometheus."""
