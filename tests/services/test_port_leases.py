from covey_schemas.nodes import NodeLeft
from covey_schemas.ports import ListPorts, Probe


def acquire(story, lease, **nodes):
    return story.send("ports.acquire", lease=lease, nodes=nodes)


def test_nodes_on_one_host_never_share_a_port(story):
    for node, host in (("a", "one"), ("b", "one"), ("c", "two")):
        story.join(node, host=host, ports=[100, 103])
    first, second = acquire(story, "x", a=1, b=1).ports, acquire(story, "y", b=2, c=4).ports
    assert (
        sorted(first["a"] + first["b"] + second["b"]) == sorted(second["c"]) == [100, 101, 102, 103]
    )


def test_a_port_that_will_not_bind_is_replaced(story):
    story.join("a", ports=[100, 104])
    story.busy_ports = {100, 102, 104}
    assert sorted(acquire(story, "x", a=2).ports["a"]) == [101, 103]


def test_exhaustion_leases_nothing_and_gives_the_numbers(story):
    story.join("a", ports=[100, 102])
    story.join("b", ports=[200, 209])
    story.busy_ports = {101}
    refusal = acquire(story, "x", b=1, a=3)
    assert refusal.code == "exhausted"
    assert "needs 3 ports on a, and only 2 of 100-102 are free" in refusal.message
    assert story.ask(ListPorts()).leases == []


def test_a_lease_ends_by_release_or_with_its_node(story):
    story.join("a", ports=[100, 100])
    acquire(story, "x", a=1)
    assert acquire(story, "x", a=1).code == "exists"
    for _ in range(2):
        assert story.send("ports.release", lease="x").TYPE == "ports.released"
    assert acquire(story, "y", a=1).ports == {"a": [100]}
    story.node_says("a", NodeLeft("a"))
    assert story.ask(ListPorts()).leases == []
    assert acquire(story, "z", a=1).code == "node_unavailable"


def test_a_bind_test_is_sent_again_after_a_restart_and_answered_once(story):
    story.join("a")
    story.answer_probes = False
    assert acquire(story, "x", a=1) is None
    assert story.told(Probe)
    story.answer_probes = True
    story.restart()
    assert len(story.events("ports.acquired")) == 1
    assert story.replies[-1].data.lease == "x"


def test_a_node_that_never_answers_gets_the_lease_refused(story):
    story.join("a")
    story.answer_probes = False
    acquire(story, "x", a=1)
    story.wait(60)
    assert story.replies[-1].data.code == "node_unavailable"
    assert story.ask(ListPorts()).leases == []


def test_only_the_driver_releases_a_jobs_lease(story):
    story.join("a")
    story.submit(ports=1)
    (lease,) = story.ask(ListPorts()).leases
    assert story.refusal("ports.release", lease=lease.lease).code == "forbidden"
