"""The embedded cluster is open only to the user who started it."""

import ipaddress
from urllib.parse import urlsplit

import paho.mqtt.publish
import pika
import psutil
import pytest
from paho.mqtt import MQTTException

from tests.harness import wait_for


def test_every_listener_is_on_loopback(cluster):
    pids = cluster.pids()
    listeners = {
        part: [c.laddr for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"]
        for part, pid in pids.items()
    }
    assert len(listeners["broker"]) == 3  # AMQP, MQTT and Erlang distribution
    assert listeners["epmd"]
    for addresses in listeners.values():
        assert all(ipaddress.ip_address(address.ip).is_loopback for address in addresses)


def test_the_password_is_only_in_private_files(cluster):
    password = urlsplit(cluster.url).password
    files = [
        path for path in cluster.home.rglob("*") if path.is_file() and "nodes" not in path.parts
    ]
    holders = [path for path in files if password.encode() in path.read_bytes()]
    assert {path.name for path in holders} == {"cluster.json", "settings.json"}
    for path in [*holders, cluster.home / "broker" / ".erlang.cookie"]:
        assert path.stat().st_mode & 0o777 == 0o600
    assert cluster.home.stat().st_mode & 0o777 == 0o700


def test_the_password_is_on_no_command_line_and_in_no_report(cluster):
    password = urlsplit(cluster.url).password
    for pid in cluster.pids().values():
        assert password not in " ".join(psutil.Process(pid).cmdline())
    for command in (["status"], ["status", "--json"], ["doctor"], ["up"]):
        done = cluster.covey(*command)
        assert password not in done.stdout + done.stderr


def test_each_broker_has_its_own_password(cluster, broker):
    assert urlsplit(cluster.url).password != urlsplit(broker.url).password


def test_there_is_no_guest(cluster):
    guest = pika.ConnectionParameters("127.0.0.1", urlsplit(cluster.url).port)
    with pytest.raises(pika.exceptions.ProbableAuthenticationError):
        pika.BlockingConnection(guest)


def test_mqtt_needs_the_password_and_reaches_the_exchange(cluster):
    url = urlsplit(cluster.covey("url", "--mqtt").stdout.strip())
    address = {"hostname": url.hostname, "port": url.port}
    with pytest.raises(MQTTException):
        paho.mqtt.publish.single("hello/there", "anonymous", **address)

    with pika.BlockingConnection(pika.URLParameters(cluster.url)) as connection:
        channel = connection.channel()
        queue = channel.queue_declare("", exclusive=True).method.queue
        channel.queue_bind(queue, "covey", "hello.there")
        auth = {"username": url.username, "password": url.password}
        paho.mqtt.publish.single("hello/there", "known", qos=1, auth=auth, **address)
        assert wait_for(lambda: channel.basic_get(queue, auto_ack=True)[2]) == b"known"
