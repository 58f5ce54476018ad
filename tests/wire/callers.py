"""Plain AMQP and MQTT clients with one interface. They know nothing of covey's code."""

import json
import queue
import time
import uuid
from urllib.parse import urlsplit

import paho.mqtt.client as paho
import pika
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tests.wire.conformance import check_reply

PATIENCE = 30


def unique():
    return uuid.uuid4().hex[:16]


class Caller:
    """Hears every event, and its own replies. `correlation` is that of the latest reply."""

    def __init__(self):
        self.events, self.replies = [], []

    def call(self, key, body, **options):
        """Send an object or bytes, and return the next reply."""
        self.send(key, body, **options)
        self.wait(lambda: self.replies)
        reply, self.correlation = self.replies.pop(0)
        check_reply(reply)
        return reply

    def command(self, kind, data, id=None, **options):
        body = {"type": kind, "id": id or unique(), "data": data}
        return self.call(f"covey.cmd.{kind}", body, **options)

    def ask(self, kind, data, **options):
        return self.call(
            f"covey.ask.{kind}", {"type": kind, "id": unique(), "data": data}, **options
        )

    def heard(self, **attributes):
        return [event for event in self.events if attributes.items() <= event.items()]

    def event(self, **attributes):
        return self.wait(lambda: self.heard(**attributes))[0]

    def answers(self, command_id):
        return [event for event in self.heard(causationid=command_id) if "ticket" in event]

    def settle(self):
        """Show that commands work, and hear all that was answered before."""
        reply = self.command("allocation.release", {"allocation": unique()})
        assert reply["type"] == "allocation.released"
        self.event(id=reply["id"])

    def wait(self, found):
        deadline = time.monotonic() + PATIENCE
        while not (value := found()):
            assert time.monotonic() < deadline, f"nothing came. Last events: {self.events[-3:]}"
            self.pump()
        return value


class Amqp(Caller):
    def __init__(self, url, direct=False):
        super().__init__()
        self.connection = pika.BlockingConnection(pika.URLParameters(url))
        self.channel = channel = self.connection.channel()
        events = channel.queue_declare("", exclusive=True).method.queue
        channel.queue_bind(events, "covey", "covey.evt.#")
        channel.basic_consume(events, lambda *got: self.events.append(json.loads(got[3])), True)
        self.address = "amq.rabbitmq.reply-to"
        if not direct:
            self.address = channel.queue_declare("", exclusive=True).method.queue
        channel.basic_consume(self.address, self._on_reply, auto_ack=True)

    def _on_reply(self, channel, method, properties, body):
        self.replies.append((json.loads(body), properties.correlation_id))

    def send(self, key, body, correlation=None, **properties):
        properties = {"reply_to": self.address, "correlation_id": correlation, **properties}
        body = body if isinstance(body, bytes) else json.dumps(body)
        self.channel.basic_publish("covey", key, body, pika.BasicProperties(**properties))

    def pump(self):
        self.connection.process_data_events(0.1)

    def close(self):
        if self.connection.is_open:
            self.connection.close()


class Mqtt(Caller):
    def __init__(self, url, version, address=None):
        super().__init__()
        self.version, self.address = version, address or f"covey/reply/{unique()}"
        self._arrivals = queue.Queue()
        parts = urlsplit(url)
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=version)
        client.username_pw_set(parts.username, parts.password)
        client.on_message = lambda _, __, message: self._arrivals.put(message)
        client.on_subscribe = lambda *got: self._arrivals.put(got[3])
        client.connect(parts.hostname, parts.port)
        client.loop_start()
        client.subscribe([("covey/evt/#", 1), (self.address, 1)])
        while not isinstance(granted := self._arrivals.get(timeout=PATIENCE), list):
            pass
        assert not any(code.is_failure for code in granted)

    def send(self, key, body, correlation=None):
        properties = None
        if self.version == paho.MQTTv5:
            properties = Properties(PacketTypes.PUBLISH)
            properties.ResponseTopic = self.address
            if correlation:
                properties.CorrelationData = correlation
        elif isinstance(body, dict):
            body = {"reply_to": self.address, **body}
        body = body if isinstance(body, bytes) else json.dumps(body)
        self.client.publish(key.replace(".", "/"), body, qos=1, properties=properties)

    def pump(self):
        try:
            message = self._arrivals.get(timeout=0.1)
        except queue.Empty:
            return
        if message.topic == self.address.replace(".", "/"):
            correlation = getattr(message.properties, "CorrelationData", None)
            self.replies.append((json.loads(message.payload), correlation))
        else:
            self.events.append(json.loads(message.payload))

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


PROTOCOLS = {
    "amqp": lambda site, **options: Amqp(site.amqp, **options),
    "mqtt3": lambda site, **options: Mqtt(site.mqtt, paho.MQTTv311, **options),
    "mqtt5": lambda site, **options: Mqtt(site.mqtt, paho.MQTTv5, **options),
}
