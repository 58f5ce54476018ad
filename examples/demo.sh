#!/bin/sh
# Starts a throw-away cluster, runs k-means on it, and takes the cluster down again.
set -eu
cd "$(dirname "$0")"
unset COVEY_URL COVEY_TOKEN
COVEY_HOME=$(mktemp -d)
export COVEY_HOME
trap 'covey down; rm -rf "$COVEY_HOME"' EXIT
trap 'exit 130' INT TERM

covey up
python kmeans.py
covey jobs
