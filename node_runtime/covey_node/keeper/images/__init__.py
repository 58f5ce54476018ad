"""Runs a plan in its container image, with Apptainer or rootless podman, under either driver."""
