"""A web page of the cluster and its past, and metrics for Prometheus."""
