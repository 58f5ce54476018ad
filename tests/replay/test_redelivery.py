import covey
from tests.proxy import Proxy


def test_a_connection_lost_just_after_a_launch_starts_no_second_process(fresh, tmp_path):
    with Proxy(fresh.url) as proxy, covey.connect(fresh.url) as client:
        fresh.popen("node", "--name", "a", env={"COVEY_URL": proxy.url})
        proxy.cut_after = b"process.launch"
        outcome = client.submit("echo ran >> runs", cwd=tmp_path).wait(timeout=60)
        assert proxy.connections > 1
    assert (outcome.state, outcome.attempt) == ("succeeded", 1)
    assert (tmp_path / "runs").read_text() == "ran\n"
