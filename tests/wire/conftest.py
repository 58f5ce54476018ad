"""A cluster on each kind of broker, and callers in each protocol."""

from contextlib import ExitStack, closing
from typing import NamedTuple

import pytest

from tests.conftest import on_bare_broker
from tests.harness import Cluster
from tests.wire.callers import PROTOCOLS


class Site(NamedTuple):
    cluster: Cluster
    amqp: str
    mqtt: str


@pytest.fixture(scope="module")
def stock(broker, tmp_path_factory):
    """Services and the node `main`, on a broker whose MQTT plugin uses `amq.topic`."""
    with on_bare_broker(broker, tmp_path_factory.mktemp("stock")) as cluster:
        cluster.start_service("all")
        cluster.start_node("main", "--cpus", "8")
        cluster.wait_for_services()
        yield Site(cluster, broker.url, broker.mqtt_url)


@pytest.fixture(scope="session")
def embedded(cluster):
    return Site(cluster, cluster.url, cluster.covey("url", "--mqtt").stdout.strip())


@pytest.fixture(params=["embedded", "stock"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def connect(site):
    with ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(closing(PROTOCOLS[name](site, **options)))


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def caller(connect, protocol):
    return connect(protocol)
