import json
import os

from dask_jobqueue import SLURMCluster
from distributed import Client

if __name__ == "__main__":
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    asked = {"cores": 1, "memory": "1GB", "walltime": "00:05:00", "queue": "gpu"}
    with (
        SLURMCluster(**asked, log_directory="logs", scheduler_options=options) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        total = client.submit(sum, client.map(lambda x: x * x, range(100))).result()
        jobs = client.run(lambda: os.environ["SLURM_JOB_ID"])
    print(json.dumps({"total": total, "jobs": list(jobs.values())}))
