import asyncio
from pathlib import Path

import covey
from covey_schemas.ports import AcquirePorts, CreatePool, DestroyPool, ListPorts, ReleasePorts
from tests.harness import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_near_follows_the_data_when_its_owner_changes(fresh, tmp_path):
    for node, partitions in (("a", "01"), ("b", "12")):
        (tmp_path / node).mkdir()
        for partition in partitions:
            (tmp_path / node / partition).write_text(partition)
    for node in "ab":
        fresh.start_node(node, "--cpus", 4, "--dataset", f"d={tmp_path / node}")
    script = """
        test -n "$COVEY_PORTS" || exit 9
        test "$(paste -sd, ${COVEY_PARTITIONS_FILE-/dev/null})" = "$COVEY_PARTITIONS" || exit 8
        echo $COVEY_ATTEMPT $COVEY_ROLE $(cat /dev/null $(echo $COVEY_PARTITIONS | tr , ' '))
        test $COVEY_ATTEMPT = 2 || sleep 600
    """
    run = fresh.popen("run", "--job", "near", "--near", "d", "--", "sh", "-c", script)
    first = sorted(run.stdout.readline() for _ in range(3))
    assert first == ["[0] 1 chief\n", "[1] 1 worker 01\n", "[2] 1 worker 2\n"]
    (tmp_path / "a" / "1").unlink()
    output, remarks = run.communicate(timeout=60)
    assert sorted(output.splitlines()) == ["[0] 2 chief", "[1] 2 worker 0", "[2] 2 worker 12"]
    assert run.returncode == 0 and "in d, 1 partition moved" in remarks
    assert [process["node"] for process in fresh.json("show", "near")["processes"][1:]] == [
        "a",
        "b",
    ]


def test_a_parameter_server_that_blocks_is_stopped_when_the_chief_is_done(cluster, tmp_path):
    (tmp_path / "job.toml").write_text("""
        framework = "tensorflow"
        [roles.chief]
        command = "until test -e serving; do sleep 0.05; done; cat; echo $TF_CONFIG"
        [roles.ps]
        command = "touch serving; sleep 600"
        resources = { cpus = 0.5 }
    """)
    done = cluster.covey("run", "--job", "ps", "-f", "job.toml", cwd=tmp_path, input="read ")
    assert done.stdout.startswith('[0] read {"cluster":{"chief":["127.0.0.1:')
    job = cluster.json("show", "ps")
    ends = [(process["role"], process["exit_code"]) for process in job["processes"]]
    assert (job["state"], ends) == ("succeeded", [("chief", 0), ("ps", 143)])
    assert [row.split()[1] for row in cluster.covey("show", "ps").stdout.splitlines()[-3:]] == [
        "ROLE",
        "chief",
        "ps",
    ]


def test_the_roles_example_finds_its_server(cluster):
    output = cluster.covey("run", "-f", EXAMPLES / "roles.toml").stdout
    assert sorted(output.splitlines()) == ["[1] hello from main", "[2] hello from main"]


def test_the_client_takes_roles_and_fatal_codes(cluster):
    roles = {"a": {"command": "exit 70", "resources": covey.Resources(cpus=0.5)}, "b": {}}
    with covey.connect(cluster.url) as client:
        job = client.submit(["sleep", 600], roles=roles, success="a", fatal_codes=70, retries=3)
        outcome = job.wait(60)
    assert (outcome.exit_code, outcome.attempt) == (70, 1)


def test_jax_is_warned_of_a_proxy_until_that_is_cleared(cluster):
    env = dict.fromkeys(("http_proxy", "https_proxy", "HTTPS_PROXY"), "") | {"HTTP_PROXY": "x"}
    run = "run", "-n", 2, "--framework", "jax"
    done = cluster.covey(*run, "--", "printenv", "JAX_PROCESS_ID", env=env)
    assert sorted(done.stdout.splitlines()) == ["[0] 0", "[1] 1"]
    assert "--env HTTP_PROXY=" in done.stderr
    assert "proxy" not in cluster.covey(*run, "--env", "HTTP_PROXY=", "--", "true", env=env).stderr


async def test_200_concurrent_leases_on_one_host_never_share_a_port(fresh):
    for node in "ab":
        fresh.start_node(node, "--ports", "31000-31299")
    async with covey.aconnect(fresh.url) as client:
        await client.send(CreatePool("p", 31000, 300))
        for _ in range(2):
            asks = [
                AcquirePorts(f"l{n}", {"ab"[n % 2]: 1}, "p" if n % 3 else None) for n in range(200)
            ]
            answers = await asyncio.gather(*map(client.send, asks))
            ports = {port for answer in answers for (port,) in answer.ports.values()}
            assert len(ports) == 200 and ports <= set(range(31000, 31300))
            rows = [row.split() for row in fresh.covey("ports").stdout.splitlines()]
            assert ["p", "31000-31299", "133"] in rows
            assert ["l1", "held", "-", "-", "p", "b", str(answers[1].ports["b"][0])] in rows
            await asyncio.gather(*(client.send(ReleasePorts(ask.lease)) for ask in asks))
            assert not (await client.ask(ListPorts())).leases
        await client.send(DestroyPool("p"))
    assert wait_for(lambda: fresh.json("ports") == {"leases": [], "pools": []})
