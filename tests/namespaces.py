"""Hosts for tests: network namespaces on one bridge, with no route to anything else. Needs root.

The namespaces have no names. Each lasts as long as a holder process, which ends when the test's
process does, so runs cannot collide and a killed run leaves no network behind.
"""

import ipaddress
import subprocess
from contextlib import ExitStack, closing

from tests.harness import Cluster, wait_for

SUBNET = ipaddress.ip_network("10.77.0.0/24")
INTERFACE = "lan0"


class Namespace:
    """Its own network, host name and mounts. `enter` goes before a command that is to run in it."""

    def __init__(self, network=True):
        kinds = ["--net"] * network + ["--uts", "--mount"]
        self._holder = subprocess.Popen(
            ["unshare", *kinds, "sh", "-c", "echo ready; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n", "cannot make a namespace"
        self.pid = self._holder.pid
        self._nsenter = ["nsenter", f"--target={self.pid}", *kinds]
        # The shell puts back the directory, which entering a mount namespace resets.
        self.enter = ["sh", "-c", f'exec {" ".join(self._nsenter)} env -C "$PWD" "$@"', "sh"]
        if network:
            self.run("ip", "link", "set", "lo", "up")

    def run(self, *command):
        done = subprocess.run([*self.enter, *map(str, command)], capture_output=True, text=True)
        assert done.returncode == 0, f"{command} exited {done.returncode}\n{done.stderr}"
        return done.stdout

    def close(self):
        self._holder.communicate()


class Host(Cluster):
    """A machine whose name resolves to 127.0.1.1, as on Debian. Its covey commands run on it."""

    def __init__(self, name, address, folder, namespace, switch):
        super().__init__(folder / "home")
        self.name, self.address, self.folder = name, address, folder
        self.pid, self.run, self._switch = namespace.pid, namespace.run, switch
        self.program = [*namespace.enter, *self.program]
        self.env = {k: v for k, v in self.env.items() if not k.lower().endswith("_proxy")}
        folder.mkdir()
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
        self.run("mount", "--bind", folder / "hosts", "/etc/hosts")
        self.run("hostname", name)
        peer = "peer", "name", INTERFACE, "netns", namespace.pid
        switch.run("ip", "link", "add", name, "type", "veth", *peer)
        switch.run("ip", "link", "set", name, "master", "bridge0", "up")
        self.run("ip", "address", "add", f"{address}/{SUBNET.prefixlen}", "dev", INTERFACE)
        self.run("ip", "link", "set", INTERFACE, "up")

    def hide(self, folder):
        """Make a folder look empty from here, as on a machine that does not share that disk."""
        self.run("mount", "-t", "tmpfs", "none", folder)

    def unplug(self):
        """Drop all its traffic, while its own interface stays up."""
        self._switch.run("ip", "link", "set", self.name, "nomaster")

    def plug(self):
        self._switch.run("ip", "link", "set", self.name, "master", "bridge0")


class Network:
    """`hosts` are `host1`, `host2` and so on. Leaving it ends all that runs on them."""

    def __init__(self, folder, count):
        self.hosts = []
        with ExitStack() as stack:
            switch = stack.enter_context(closing(Namespace()))
            switch.run("ip", "link", "add", "bridge0", "up", "type", "bridge")
            for number in range(1, count + 1):
                name, address = f"host{number}", str(SUBNET[number])
                namespace = stack.enter_context(closing(Namespace()))
                host = Host(name, address, folder / name, namespace, switch)
                self.hosts.append(stack.enter_context(host))
            self._stack = stack.pop_all()

    def form_cluster(self, node_options=lambda host: ()):
        """The first host listens, and the others join it by token. Returns the first."""
        head, *others = self.hosts
        head.covey("up", "--listen", head.address, *node_options(head))
        token = head.covey("token", "--role", "node").stdout.strip()
        for host in others:
            host.node = host.start_node(host.name, "--join", token, *node_options(host), wait=False)

        def all_ready():
            assert all(host.node.poll() is None for host in others), "a node exited"
            return [node["state"] for node in head.json("nodes")] == ["ready"] * len(self.hosts)

        wait_for(all_ready, what="every node")
        return head

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()
