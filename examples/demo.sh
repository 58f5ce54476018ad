#!/bin/sh
# Starts a throw-away cluster, runs a job on it, and takes the cluster down again.
set -eu
cd "$(dirname "$0")"
unset COVEY_URL COVEY_TOKEN
COVEY_HOME=$(mktemp -d)
export COVEY_HOME
trap 'covey down; rm -rf "$COVEY_HOME"' EXIT
trap 'exit 130' INT TERM

covey up
covey run -n 3 --cpus 0.3 --name digits -- python digits_gang.py
covey jobs
