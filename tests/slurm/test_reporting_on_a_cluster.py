"""The calls that tools make, on real jobs."""

import pytest

from tests.harness import wait_for

FROM = {"gpu1": "gpu[1-2]", "gpu2": "gpu[2,1]"}
"""Both nodes, by the batch node."""


def lines(lab, line, *more):
    return lab.run(*line.split(), *more).stdout.splitlines()


def test_an_array_and_a_job_of_coveys_are_listed_and_cancelled_in_part(lab):
    own = lab.client.submit("true", hold=True, name="a|b")
    array = lab.sbatch("exec sleep 600", "-a0-9%1", "-wsmall")
    wait_for(lambda: array.view().array.running)
    job = array.id
    lab.run("scancel", f"{job}_[4,7-8]", "--clusters=all")
    assert lines(lab, "squeue -h --me -o", "%i %t %R") == [
        f"{job}_[1-3,5-6,9%1] PD (JobArrayTaskLimit)",
        f"{own.id} PD (JobHeldUser)",
        f"{job}_0 R small",
    ]
    lab.run("scancel", "-t", "pd", "--me")
    assert array.view().array.running == 1
    lab.run("scancel", int(job) + 1)
    array.wait(60)
    assert lines(lab, f"sacct -o JobID,JobName,State,NodeList -P -j {job} --job {own.id}") == [
        "JobID|JobName|State|NodeList",
        f"{own.id}|a\\x7cb|CANCELLED|None assigned",
        f"{job}_0|sbatch|CANCELLED|small",
        f"{job}_0.batch|batch|CANCELLED|small",
        f"{job}_[1-9]|sbatch|CANCELLED|None assigned",
    ]


def test_a_requeue_from_inside_returns_before_the_stop_reaches_it(lab):
    body = '[ "$SLURM_RESTART_COUNT" ] && exit; trap : TERM\n'
    body += "scontrol requeuehold $SLURM_JOB_ID; echo $? >code; exit 255"
    job = lab.sbatch(body)
    wait_for(lambda: job.view().phase == "held")
    assert (lab.read("code"), lines(lab, "sacct -nXPo state -j", job.id)) == ("0\n", ["REQUEUED"])
    lab.run("scontrol", "release", job.id)
    assert job.wait(60).state == "succeeded"


@pytest.mark.full
def test_a_job_is_signalled_and_changed_and_is_cancelled_before_it_has_stopped(lab):
    body = "trap 'echo USR1' USR1; trap : TERM; echo ready; until [ -e go ]; do sleep .1; done"
    job = lab.sbatch(body, "--no-requeue", "-t10", "-oout", "-N2", "-pgpu")
    wait_for(lambda: lab.read("out"))
    lab.run("scancel", job.id, "-b", "--signal", "USR1")
    wait_for(lambda: "USR1" in lab.read("out"))
    lab.run("scontrol", "update", "job", job.id, "TimeLimit+=5", "Name=new", "Nice=2")
    shown = lines(lab, "scontrol -o show job", job.id)[0].split()
    nodes = FROM[job.view().processes[0].node]
    assert {"JobName=new", "TimeLimit=00:15:00", "Nice=2", f"NodeList={nodes}"} <= set(shown)
    for line, message in (
        (f"scontrol requeue {job.id}", "--no-requeue"),
        (f"scancel -s STOP {job.id}", "cannot be passed on"),
        ("squeue -j 999999", "Invalid job id"),
        ("sacctmgr add account x", "covey quota"),
    ):
        done = lab.run(*line.split(), check=False)
        assert done.returncode == 1 and message in done.stderr
    assert lab.run("scancel", "--me", "", check=False).returncode == 1
    lab.run("scancel", "--me", "--name", "")
    assert job.view().phase == "running"
    lab.run("scancel", "-n", "new")
    assert lines(lab, "squeue -ho %t -j", job.id) == ["CG"]
    assert lines(lab, "sacct -nXPo State --name new") == ["CANCELLED"]
    (lab.folder / "go").touch()


@pytest.mark.full
def test_tasks_on_two_nodes_keep_their_nodes_and_endings(lab):
    body = "case $SLURM_ARRAY_TASK_ID in 1) exit 3;; 2) kill -9 $$;; 3) trap exit TERM; touch up\n"
    job = lab.sbatch(body + "sleep 600 & wait;; esac", "-a0-4%1", "-N2", "-pgpu")
    wait_for((lab.folder / "up").exists)
    nodes = FROM[job.view().nodes[0]]
    lab.run("scancel", job.id)
    job.wait(60)
    assert lines(lab, "sacct -nXPo State,ExitCode,NodeList -j", job.id) == [
        *(
            f"{end}|{nodes}"
            for end in ("COMPLETED|0:0", "FAILED|3:0", "FAILED|0:9", "CANCELLED|0:0")
        ),
        "CANCELLED|0:0|None assigned",
    ]


@pytest.mark.full
def test_nodes_are_listed_and_drained(lab):
    assert lines(lab, "sinfo -o %P") == ["PARTITION", "all*", "default", "gpu"]
    lab.run("scontrol", "update", "NodeName=gpu[1-2]", "State=DRAIN", "Reason=bad fan")
    try:
        assert lines(lab, "sinfo -hR -o", "%E %t %N %G") == ["bad fan drain gpu[1-2] gpu:a100:2"]
    finally:
        lab.run("scontrol", "update", "nodename=gpu[1-2]", "state=resume")
    assert "State=IDLE" in lab.run("scontrol", "show", "node", "gpu1").stdout.split()
