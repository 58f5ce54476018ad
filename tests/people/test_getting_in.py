"""Who gets into a job, as whom and within what, and who can read what they do there."""

from tests.harness import wait_for
from tests.people.test_privacy import ask, read, submit

LOOK = "id -un; echo $SECRET; cat /proc/self/cgroup; grep Cpus_allowed_list /proc/self/status"
START = """
import sys, covey
from covey.client.beside import Beside
with covey.connect() as cluster:
    job, process = sys.argv[1], Beside("echo $SECRET; cat", attach="pipe")
    print(cluster.call(lambda it: it.job(job).start([process])).members[0].id)
"""


def test_it_is_the_owners_and_in_the_jobs_fence(alice, bob, shared):
    job = submit(alice, "--env", "SECRET=hers", "--", "sh", "-c", f"{LOOK}; sleep 600")
    inside = alice.covey("exec", job, "--", "sh", "-c", LOOK).stdout
    assert inside.startswith(f"{alice.name}\nhers\n")
    wait_for(lambda: alice.covey("logs", job).stdout == inside)
    assert shared.covey("exec", job, "--", "sh", "-c", LOOK).stdout == inside
    for command in ("exec", "attach"):
        done = bob.covey(command, job, check=False)
        assert done.returncode == 125 and f"belongs to {alice.name}" in done.stderr

    process = alice.run("python", "-c", START, job, check=True).stdout.strip()
    assert read(alice, process, 10) == "[b'hers\\n']"
    assert read(bob, process) == "forbidden"
    assert ask(bob, f"WriteInput('main', {process!r}, data=b'x')") == "forbidden"
    token = alice.json("token", "--role", "observe", "--name", "onlooker")["token"]
    alice.env["COVEY_TOKEN"] = token
    try:
        assert read(alice, process) == "forbidden"
        assert alice.covey("exec", job, "--", "true", check=False).returncode == 125
    finally:
        del alice.env["COVEY_TOKEN"]
    alice.covey("token", "--revoke", "onlooker")
    alice.covey("cancel", job)
    assert alice.covey("wait", job, check=False).returncode == 130


def test_beside_a_task_it_is_killed_for_the_fences_memory(alice):
    job = submit(alice, "--array", "1-2", "--cpus", "0.25", "--", "sleep", "600")
    hungry = "import time; x = b'x' * (600 << 20); time.sleep(600)"
    wait_for(lambda: alice.json("show", job)["array"]["running"] == 2)
    done = alice.covey("exec", job, "--task", 2, "--", "python", "-c", hungry, check=False)
    assert done.returncode == 137 and "ran out of memory" in done.stderr
    assert alice.covey("exec", job, "--task", 1, "--", "printenv", "COVEY_TASK").stdout == "1\n"
    alice.covey("cancel", job)
    alice.covey("wait", job, check=False)
