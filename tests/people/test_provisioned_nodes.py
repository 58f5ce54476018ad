import json

from tests import ports
from tests.harness import wait_for


def test_only_an_admin_provisions_and_a_nodes_own_token_ends_with_it(machine, shared, alice):
    with machine.head() as worker:
        token, file = worker.home.with_name("node.token"), worker.home.with_name("kinds.toml")
        token.write_text(shared.covey("token", "--role", "node", "--name", "on-demand").stdout)
        own = [f"{name}={worker.env[name]}" for name in ("COVEY_HOME", "COVEY_SOCKET")]
        node = f'"$@" node --name "$COVEY_NODE_NAME" --cpus 1 --rack far --ports {ports.for_jobs()}'
        start = json.dumps(["env", *own, "sh", "-c", node, "sh", *machine.program])
        keys = f'cpus = 1\nrack = "far"\nmax = 1\nidle = 1\ntoken = "node.token"\nstart = {start}'
        file.write_text(f"[small]\n{keys}")
        assert "Ask an admin" in alice.covey("provision", file, check=False).stderr

        provisioner = shared.popen("provision", file)
        job = alice.covey("submit", "--rack", "far", "--strict", "--", "true").stdout.strip()
        alice.covey("wait", job)
        (name,) = alice.json("show", job)["nodes"]
        wait_for(lambda: name not in [one["name"] for one in shared.json("nodes")])
        states = [one["state"] for one in shared.json("token", "--list") if one["user"] == name]
        assert name.startswith("small-od-") and states == ["revoked"]
        provisioner.terminate()
        assert provisioner.wait(60) == 0
        shared.covey("token", "--revoke", "on-demand")
