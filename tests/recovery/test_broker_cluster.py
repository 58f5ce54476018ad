import pika
import pytest

import covey
from covey_schemas import keys
from covey_schemas.jobs import SubmitJob
from tests.harness import Cluster, wait_for
from tests.recovery.brokers import BrokerCluster
from tests.recovery.jobs import Held, count

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with BrokerCluster(tmp_path_factory.mktemp("brokers")) as brokers:
        yield brokers


def live_replicas(brokers, stream):
    status = f'rabbit_stream_queue:status(<<"/">>, <<"{stream}">>)'
    live = "lists:member(proplists:get_value(role, M), [writer, replica])"
    return int(brokers.evaluate(0, f"length([M || M <- {status}, {live}])."))


def coordinators(brokers):
    """How many members run the broker's stream coordinator, which needs a majority too."""
    members = "element(2, ra:members({rabbit_stream_coordinator, node()}))"
    return int(brokers.evaluate(0, f"length({members})."))


def test_jobs_outlast_the_loss_of_each_broker_node_in_turn(brokers, tmp_path):
    with Cluster(tmp_path / "home", brokers.url) as cluster:
        # So covey's streams are made while one member is away.
        brokers.kill(2)
        cluster.start_service("all")
        cluster.wait_for_services()
        brokers.start(2)
        for stream in (keys.LOG, keys.KEY_STORE):
            wait_for(lambda stream=stream: live_replicas(brokers, stream) == 3, what=stream)
        wait_for(lambda: coordinators(brokers) == 3, 120)
        cluster.start_service("all")
        cluster.start_node("a", "--cpus", 8)
        wait_for(lambda: cluster.logs().count("is a standby") == 4)
        mark = ["sh", "-c", f"echo $COVEY_JOB >> {tmp_path}/ran"]
        with covey.connect(brokers.url) as client:
            throughout, short = Held(client, tmp_path, ports=1), []
            for number in range(3):
                across = Held(client, tmp_path)
                # A subscriber's queue dies with its broker node, but stays bound.
                subscriber = pika.BlockingConnection(
                    pika.URLParameters(brokers.members[number].url)
                )
                channel = subscriber.channel()
                queue = channel.queue_declare("", exclusive=True).method.queue
                channel.queue_bind(queue, keys.EXCHANGE, keys.EVENTS + "#")
                short += [client.send(SubmitJob(mark)).job for _ in range(10)]
                brokers.kill(number)
                short += [client.send(SubmitJob(mark), timeout=90).job for _ in range(10)]
                across.check_ran_once(3)
                assert {client.job(job).wait(60).state for job in short} == {"succeeded"}
                assert cluster.covey("run", "echo", "new").stdout == "new\n"
                brokers.start(number)
                wait_for(lambda: live_replicas(brokers, keys.LOG) == 3, what="the replica")
            throughout.check_ran_once()
            twin = cluster.covey(
                "node", "--name", "a", env={"COVEY_HOME": str(tmp_path)}, check=False
            )
            assert "already has a node named a" in twin.stderr
            assert sorted((tmp_path / "ran").read_text().split()) == sorted(short)
            assert count(client, "node.lost") == 0


def test_a_reader_moves_on_from_a_broker_node_that_has_no_replica(brokers, tmp_path):
    with Cluster(tmp_path / "home", brokers.url) as cluster:
        services = cluster.start_service("all")
        cluster.wait_for_services()
        services.kill()
        remove = f'rabbit_stream_queue:delete_replica(<<"/">>, <<"{keys.LOG}">>, node()).'
        assert brokers.evaluate(0, remove) == "ok"
        wait_for(lambda: live_replicas(brokers, keys.LOG) == 2)
        cluster.start_service("all")
        cluster.wait_for_services()
        assert "service.started" in cluster.covey("events").stdout
        assert "replica" in cluster.logs()
