"""Real brokers and clusters, shared between tests because a broker takes seconds to start."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pika
import pytest

import covey
from covey.local.broker import config
from covey.local.broker.download import fetch_rabbitmq
from covey.local.broker.server import Broker
from covey_schemas import keys
from covey_schemas.base import SERVICES
from tests import janitor, ports
from tests.harness import Cluster
from tests.wire.conformance import check_log

DURABLE_QUEUES = (
    *(name for service in SERVICES for name in keys.snapshots(service)),
    keys.LOG,
    keys.KEY_STORE,
    keys.FILE_STORE,
)
# Where the files that take longest are.
LONG = (
    "tests/backup/",
    "tests/chaos/",
    "tests/imru/test_failures.py",
    "tests/imru/test_rounds.py",
    "tests/local/",
    "tests/manual/test_examples_run.py",
    "tests/multi_host/",
    "tests/recovery/",
    "tests/security/",
    "tests/simulation/",
    "tests/test_install.py",
    "tests/upgrade/",
)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")
    parser.addoption("--system", action="store_true", help="run the tests marked `system` too")


def pytest_configure():
    for name in [name for name in os.environ if name.startswith("COVEY_")]:
        del os.environ[name]
    # Or each of the tests' many `covey` commands would compile covey again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


def pytest_xdist_auto_num_workers():
    """Tests often wait, so there are more workers than cores. Each starts its own brokers."""
    return min(len(os.sched_getaffinity(0)) + 2, 8)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--system"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("system")])
        items[:] = [item for item in items if not item.get_closest_marker("system")]
    # Files start in this order, so that no long one is left to run alone at the end.
    with_brokers = {item.path for item in items if {"cluster", "broker"} & {*item.fixturenames}}
    items.sort(key=lambda item: (not item.nodeid.startswith(LONG), item.path not in with_brokers))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and --no-skips forbids that.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def own_broker_ports():
    config.PORTS = ports.for_brokers()


@pytest.fixture(scope="session", autouse=True)
def nothing_left_running(tmp_path_factory):
    command = [sys.executable, "-P", janitor.__file__, tmp_path_factory.getbasetemp()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """An embedded cluster with one node, `main`. Tests leave it as they found it."""
    with Cluster(tmp_path_factory.mktemp("cluster") / "home") as cluster:
        offer = "--cpus", "8", "--memory", "8GiB", "--ports", ports.for_jobs()
        cluster.covey("up", "--name", "main", *offer)
        yield cluster
        check_log(cluster.url)


@pytest.fixture(scope="module")
def client(cluster):
    with covey.connect(cluster.url) as client:
        yield client


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A bare RabbitMQ whose MQTT plugin has its stock exchange: one that covey did not start."""
    broker = Broker(tmp_path_factory.mktemp("broker"), fetch_rabbitmq(print))
    settings = broker.folder / "rabbitmq.conf"
    lines = settings.read_text().splitlines(keepends=True)
    settings.write_text("".join(line for line in lines if not line.startswith("mqtt.exchange")))
    with broker:
        yield broker


@contextmanager
def on_bare_broker(broker, folder):
    """A new home on an emptied broker. Its log is checked against the spec at the end."""
    with pika.BlockingConnection(pika.URLParameters(broker.url)) as connection:
        channel = connection.channel()
        for queue in DURABLE_QUEUES:
            channel.queue_delete(queue)
    with Cluster(folder / "home", broker.url) as cluster:
        yield cluster
    check_log(broker.url)


@pytest.fixture
def blank(broker, tmp_path_factory):
    """A new home on the bare broker, with no history and nothing started."""
    with on_bare_broker(broker, tmp_path_factory.mktemp("blank")) as cluster:
        yield cluster


@pytest.fixture
def fresh(blank):
    """`blank` with the services answering and no nodes."""
    blank.services = blank.start_service("all")
    blank.wait_for_services()
    return blank
