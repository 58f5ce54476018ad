"""A node keeps each user's output, input, code, notes and blobs from the others."""

import json
import os
import re
import signal
import stat
import subprocess
import urllib.request
from pathlib import Path

import pytest

from covey_node.data.datasets import Listing
from tests import ports
from tests.harness import wait_for

ASK = """
import asyncio, sys
import covey
from covey_schemas.errors import Rejected
from covey_schemas.output import Cursor, ReadOutput, WriteInput

async def main():
    async with covey.aconnect() as cluster:
        try:
            answer = await cluster.ask(eval(sys.argv[1]))
        except Rejected as error:
            print(error.code)
        else:
            print([one.data for one in answer] if isinstance(answer, list) else answer.offset)

asyncio.run(main())
"""
FLOOD = """
import asyncio, sys
import covey
from covey_schemas.output import Cursor, ReadOutput

async def main():
    async with covey.aconnect() as cluster:
        query = ReadOutput("main", [Cursor("never")], wait=8)
        for asked in asyncio.as_completed([cluster.ask(query) for _ in range(1100)]):
            try:
                await asked
            except covey.CoveyError as error:
                print(error, flush=True)

asyncio.run(main())
"""
LOCKER = """
import os, sys
from covey_node.locker_client import LockerClient
from covey_schemas.errors import CoveyError
os.environ["COVEY_JOB"] = sys.argv[2] or os.environ["COVEY_JOB"]
try:
    print(eval("LockerClient()." + sys.argv[1]))
except CoveyError as error:
    print(error)
"""
ITERATE = """
import operator, os
from covey import imru

class Share:
    def __init__(self, partition): self.numbers = partition.data
    def map(self, factor): return factor * sum(self.numbers)

class Twice:
    def initialize(self): return imru.Again(1)
    def update(self, total):
        if total == 10:
            return imru.Again(2)
        if os.environ["COVEY_ATTEMPT"] == "1":
            os.kill(os.getpid(), 9)
        return imru.Done((total, os.getuid()))

job = imru.Job(name="sum", dataset=[[1, 2], [3, 4]], map=Share, reduce=operator.add,
               update=Twice(), checkpoint_interval=0)
handle = job.submit()
print(handle.id, list(handle.results()))
"""


def submit(person, *words):
    return person.covey("submit", *words).stdout.strip()


def process_of(person, job):
    return wait_for(lambda: person.json("show", job).get("processes"))[0]["id"]


def ask(person, query):
    done = person.run("python", "-c", ASK, query)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def read(person, process, wait=0):
    return ask(person, f"ReadOutput('main', [Cursor({process!r})], wait={wait})")


@pytest.fixture
def sleeper(alice):
    job = submit(alice, "--", "sh", "-c", "echo private; sleep 300")
    process = process_of(alice, job)
    assert read(alice, process, 10) == "[b'private\\n']"
    yield job, process
    alice.covey("cancel", job)


def test_only_the_owner_and_admins_read_output_or_write_input(sleeper, bob, shared):
    job, process = sleeper
    assert read(bob, process) == "forbidden"
    assert ask(bob, f"WriteInput('main', {process!r}, data=b'x')") == "forbidden"
    assert "belongs to" in bob.covey("logs", job, check=False).stderr
    assert shared.covey("logs", job).stdout == "private\n"


def test_anyone_sees_how_a_job_failed_but_not_its_last_lines(alice, bob):
    job = alice.covey("submit", "--", "sh", "-c", "echo $((6 * 111)); exit 3").stdout.strip()
    waited = bob.covey("wait", job, check=False)
    assert waited.returncode == 3 and "| 666" not in waited.stderr + bob.covey("show", job).stdout
    assert "| 666" in alice.covey("show", job).stdout
    assert f"job {job} belongs to" in bob.covey("logs", job, check=False).stderr


def test_input_reaches_its_owners_job(alice):
    assert alice.covey("run", "--", "cat", input="typed\n").stdout == "typed\n"


def test_output_stays_its_owners_once_the_journal_has_forgotten(alice, bob, shared):
    job = submit(alice, "--", "echo", "old")
    alice.covey("wait", job)
    output = shared.home / "nodes/main/output"
    (output / f"{process_of(alice, job)}.stdout").rename(output / "forgotten.stdout")
    assert (read(alice, "forgotten"), read(bob, "forgotten")) == ("[b'old\\n']", "forbidden")


def test_an_output_file_that_becomes_a_link_is_read_with_its_owners_rights(alice, bob, shared):
    job = submit(alice, "--output", "named.log", "--", "echo", "-n", "mine")
    alice.covey("wait", job)
    process, file = process_of(alice, job), alice.folder / "named.log"
    assert (read(alice, process), read(bob, process)) == ("[b'mine']", "forbidden")
    (bob.folder / "diary").write_text("bobs")
    for target in (bob.folder / "diary", shared.home / "nodes/main/journal"):
        file.unlink()
        file.symlink_to(target)
        assert read(alice, process) == "[b'']"
        assert shared.covey("logs", job, check=False).stdout == ""
    file.unlink()
    os.mkfifo(file)
    assert read(alice, process) == "[b'']"


def test_one_users_queries_leave_room_for_others(sleeper, alice, bob):
    options = {"stdout": subprocess.PIPE, "text": True, "env": bob.env, **bob.identity}
    with subprocess.Popen(["python", "-c", FLOOD], **options) as flood:
        assert "queries open" in flood.stdout.readline()
        answer = read(alice, sleeper[1])
        flood.communicate()
    assert answer == "[b'private\\n']"


def test_the_locker_takes_notes_only_from_a_jobs_owner(sleeper, alice, bob, shared):
    def locker(person, call, job=""):
        return person.covey("run", "--", "python", "-c", LOCKER, call, job).stdout.strip()

    job = sleeper[0]
    assert f"no process of job {job}" in locker(bob, "note('t', {'by': 'bob'})", job)
    assert locker(alice, "note('t', {'by': 'alice'})", job) == "None"
    lines = shared.covey("events", "--job", job, "--type", "process.noted").stdout.splitlines()
    notes = [json.loads(line)["data"] for line in lines]
    assert [(one["user"], one["note"]) for one in notes] == [(alice.name, {"by": "alice"})]
    blob = locker(alice, "put(b'weights')")
    assert locker(alice, f"get({blob})") == "b'weights'"
    assert "does not have the file" in locker(bob, f"get({blob})")


def test_synced_code_is_its_owners_alone(alice, bob, shared):
    alice.run("sh", "-c", "mkdir code && echo secret > code/file")
    job = submit(alice, "--sync", "code", "--", "sh", "-c", "pwd; cat file; touch made")
    alice.covey("wait", job)
    where, text = alice.covey("logs", job).stdout.split()
    status = os.stat(where)
    assert (text, status.st_uid, stat.S_IMODE(status.st_mode)) == ("secret", alice.uid, 0o700)
    assert Path(where, "file").stat().st_uid == alice.uid
    assert "denied" in bob.run("cat", f"{where}/file").stderr
    (archive,) = (shared.home / "nodes/main/bundles").glob(f"*.{alice.name}")
    code = f"""
import covey, msgspec
from covey.client.submission import describe_job
from covey_schemas.processes import Bundle
bundle = Bundle({archive.name[:64]!r}, {archive.stat().st_size})
spec = msgspec.structs.replace(describe_job(["cat", "file"], {{}}), bundle=bundle, cwd=None)
with covey.connect() as cluster:
    job = cluster.call(lambda client: client.submit_spec(spec))
    print(cluster.job(job.id).wait().reason.message)
"""
    done = bob.run("python", "-c", code)
    assert "does not have the file" in done.stdout, done.stderr


def test_a_list_of_partitions_is_its_owners_alone(alice, bob, shared, machine):
    (data := machine.folder / "points").mkdir()
    (data / "a").touch()
    os.utime(data / "a", (0, 0))
    offer = "--cpus", "2", "--ports", ports.for_jobs(), "--dataset", f"points={data}"
    node = shared.popen("node", "--name", "store", *offer)
    try:
        script = 'f=$COVEY_PARTITIONS_FILE; [ -z "$f" ] || echo "$f" $(cat "$f") > listed'
        script += "; until [ -s listed ]; do sleep 0.1; done"
        alice.covey("run", "--near", "points", "--", "sh", "-c", script, timeout=60)
    finally:
        node.terminate()
        node.wait()
    path, listed = (alice.folder / "listed").read_text().split()
    assert listed == f"{data}/a" and "denied" in bob.run("cat", path).stderr


def test_a_data_sets_links_reveal_nothing_that_is_closed(machine, bob):
    (data := machine.folder / "data").mkdir()
    for file in (data / "own", bob.folder / "hidden", machine.folder / "public"):
        file.touch()
        os.utime(file, (0, 0))
        (data / f"to-{file.name}").symlink_to(file)
    (data / "to-folder").symlink_to(bob.folder)
    listing = Listing("d", str(data), guarded=True)
    listing.look(0)
    assert listing.held.partitions == ["own", "to-own", "to-public"]
    data.rename(machine.folder / "moved")
    data.symlink_to(bob.folder)
    listing.look(1)
    assert listing.held.partitions == []


def test_the_dashboard_shows_only_its_own_users_output(sleeper, alice, bob):
    def shown(person):
        dashboard = person.popen("dashboard", "--port", "0")
        link = dashboard.stdout.readline().strip()
        try:
            with urllib.request.urlopen(
                link.replace("/?", f"/api/jobs/{sleeper[0]}/output?")
            ) as got:
                return json.load(got)
        finally:
            dashboard.send_signal(signal.SIGTERM)

    assert shown(alice)["stdout"]["text"].strip() == "private"
    assert list(refused := shown(bob)) == ["problem"] and "owner" in refused["problem"]


def test_an_iterative_job_resumes_from_its_checkpoint_and_is_its_owners(alice, bob):
    done = alice.run("python", "-c", ITERATE)
    found = re.fullmatch(rf"(\w+) \[\(20, {alice.uid}\)\]\n", done.stdout)
    assert found, done
    assert alice.json("show", found[1])["attempt"] == 2
    stolen = bob.run(
        "python", "-c", f"from covey import imru; list(imru.attach({found[1]}).results())"
    )
    assert f"belongs to {alice.name}" in stolen.stderr
