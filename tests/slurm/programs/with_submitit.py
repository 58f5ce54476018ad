"""`with_submitit.py NAME` runs the function of that name, and prints its result as JSON."""

import json
import os
import sys
import time
from pathlib import Path

import submitit


def executor(**parameters):
    made = submitit.AutoExecutor(folder="logs/%j", slurm_max_num_timeout=1)
    made.update_parameters(**{"timeout_min": 5, "mem_gb": 1} | parameters)
    return made


def final_state(job):
    while (state := job.get_info(mode="force")["State"]) in ("PENDING", "RUNNING", "COMPLETING"):
        time.sleep(0.2)
    return state


def array():
    def invert(number):
        return 12 // number, submitit.JobEnvironment().job_id

    jobs = executor(slurm_array_parallelism=2).map_array(invert, [3, 4, 0])
    return {
        "ids": [job.job_id for job in jobs],
        "results": [job.result() for job in jobs[:2]],
        "error": str(jobs[2].exception()),
        "states": [final_state(job) for job in jobs],
    }


def nodes():
    def place():
        env = submitit.JobEnvironment()
        own = env.global_rank, env.node, env.local_rank, env.num_tasks, len(env.hostnames)
        print("I am", env.global_rank)
        return *own, os.environ["CUDA_VISIBLE_DEVICES"], os.environ["COVEY_NODE"]

    asked = executor(nodes=2, tasks_per_node=2, gpus_per_node=2, slurm_partition="gpu")
    job = asked.submit(place)
    return {"results": job.results(), "last": job.task(3).stdout()}


def cancel():
    def sleep():
        Path("started").touch()
        while not Path("cancelled").exists():
            time.sleep(0.1)

    running, waiting = executor(slurm_array_parallelism=1).submit_array([sleep, sleep])
    while not Path("started").exists():
        time.sleep(0.1)
    before = [job.get_info(mode="force")["State"] for job in (running, waiting)]
    waiting.cancel()
    running.cancel()
    # submitit ignores SIGTERM, so the task would last until it is killed.
    Path("cancelled").touch()
    return {"before": before, "after": [final_state(job) for job in (running, waiting)]}


class Training:
    def __init__(self):
        self.runs = []

    def __call__(self):
        self.runs.append([os.environ["SLURM_JOB_ID"], os.environ.get("SLURM_RESTART_COUNT")])
        if len(self.runs) == 1:
            time.sleep(600)
        return self.runs

    def checkpoint(self):
        return submitit.helpers.DelayedSubmission(self)


def requeue():
    job = executor(timeout_min=1, slurm_signal_delay_s=45).submit(Training())
    return {"id": job.job_id, "runs": job.result(), "state": final_state(job), "log": job.stdout()}


print(json.dumps(globals()[sys.argv[1]]()))
