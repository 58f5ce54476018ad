"""Posts how a job ended to the URL in WEBHOOK, as JSON with one field, `text`."""

import json
import os
import sys
import urllib.request

import covey

with covey.connect() as cluster:
    job = cluster.find(sys.argv[1]).view()

text = f"job {job.job} ({job.name or 'no name'}): {job.state}, exit code {job.exit_code}"
body, headers = json.dumps({"text": text}).encode(), {"Content-Type": "application/json"}
urllib.request.urlopen(urllib.request.Request(os.environ["WEBHOOK"], body, headers), timeout=30)
