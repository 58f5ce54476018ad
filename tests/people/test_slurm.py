"""A batch job is its owner's, like any other."""

from tests.harness import wait_for

LOOK = "echo $(id -un) $(cat /proc/self/cgroup) $(grep Cpus_allowed_list /proc/self/status)"
SCRIPT = f"""#!/bin/bash
#SBATCH --output=batch.out --mem=300M
# s3cret
echo $0
{LOOK}
srun sh -c '{LOOK}'
srun python -c 'import time; x = b"x" * (600 << 20); time.sleep(600)' 2>hungry.err
echo ended with $?
sleep 600
"""


def test_a_batch_job_and_its_steps_are_the_owners_fenced_and_within_her_quota(alice, bob, shared):
    def slurm(who, *words, **options):
        return who.covey("slurm", *words, **options)

    def lines():
        return path.read_text().splitlines() if path.exists() else []

    path = alice.folder / "batch.out"
    shared.covey("quota", "set", "--user", alice.name, "--cpus", 1)
    try:
        job = slurm(alice, "sbatch", "--parsable", input=SCRIPT).stdout.strip()
        held = slurm(alice, "sbatch", "--parsable", "-onone", "--wrap=true").stdout.strip()
        copy, own, step, end = wait_for(lambda: len(lines()) == 4 and lines())
        assert own.startswith(f"{alice.name} ") and step == own and path.owner() == alice.name
        assert end == "ended with 137"
        assert "ran out of memory" in (alice.folder / "hungry.err").read_text()

        assert alice.run("cat", copy).stdout == SCRIPT
        assert "Permission denied" in bob.run("cat", copy).stderr
        assert "s3cret" not in bob.covey("show", job, "--json").stdout
        assert slurm(alice, "srun", "--jobid", job, "id", "-un").stdout == f"{alice.name}\n"
        done = slurm(bob, "srun", "--jobid", job, "id", "-un", check=False)
        assert (done.returncode, done.stdout) == (1, "") and alice.name in done.stderr

        assert alice.json("show", held)["state"] == "waiting"
        assert "quota" in alice.covey("why", held).stdout
        alice.covey("cancel", job)
        alice.covey("wait", held)
    finally:
        shared.covey("quota", "clear", "--user", alice.name)
