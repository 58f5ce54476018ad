"""An executor's calls run as their user, and nobody else can read them."""

import base64

CALLS = """
import os, sys, covey
secret = sys.stdin.read().encode()
with covey.connect() as cluster, cluster.executor() as pool:
    small = pool.submit(lambda: (os.getuid(), secret))
    assert list(pool.map(lambda data: data * 2, [secret * 9999])) == [secret * 19998]
    assert pool.submit({}.pop, secret).exception().args == (secret,)
    assert small.result() == (os.getuid(), secret)
    print(small.job.id)
"""
READ = """
import sys, covey
from covey_schemas import keys

async def may_read(client):
    return await (await client.link.connection()).may_read(keys.file_store(sys.argv[1])[0])

with covey.connect() as cluster:
    print(cluster.call(may_read))
"""


def test_calls_run_as_their_user_and_are_hidden_from_others(alice, bob):
    secret = "what-alice-alone-knows-" * 2
    done = alice.run("python", "-c", CALLS, input=secret)
    assert done.returncode == 0, done.stderr
    job = done.stdout.strip()
    bob.covey("export", "all.jsonl")
    seen = (bob.folder / "all.jsonl").read_text() + bob.covey("show", job, "--json").stdout
    assert job in seen and "process.noted" in seen
    encoded = [base64.b64encode(secret[skip:].encode())[:16].decode() for skip in range(3)]
    assert not [word for word in (secret[:16], *encoded) if word in seen]
    readers = [one.run("python", "-c", READ, alice.name).stdout for one in (alice, bob)]
    assert readers == ["True\n", "False\n"]
