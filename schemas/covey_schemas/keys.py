"""The names of covey's exchange, queues and routing keys."""

from urllib.parse import quote, unquote

EXCHANGE = "covey"
STOCK_MQTT_EXCHANGE = "amq.topic"
LOG = "covey.log"
KEY_STORE = "covey.key"
FILE_STORE = "covey.files"
SNAPSHOTS = "covey.snapshot."

COMMANDS = "covey.cmd."
EVENTS = "covey.evt."
QUERIES = "covey.ask."
REPLIES = "covey.reply."
HEARTBEATS = "covey.beat."
FILES = "covey.file."
USER_FILES = "covey.userfile."
TO_MQTT = "covey.mqtt"
"""A second key on a reply to a topic, by which it also reaches the stock MQTT exchange."""
AMQP_ONLY = ".amqp-only"
"""Ends the key of a reply that must not reach that exchange, which other programs may read."""

_TOPIC_REPLY = "/exchanges/"


def command(kind: str, job: str | None = None) -> str:
    """A command's key. Only services may publish one that ends with a job."""
    return f"{COMMANDS}{kind}.{job}" if job else COMMANDS + kind


def event(kind: str, subject: str) -> str:
    """An event's key."""
    return f"{EVENTS}{kind}.{subject}"


def query(kind: str) -> str:
    """The key of a query to a service."""
    return QUERIES + kind


def node_query(kind: str, node: str) -> str:
    """The key of a query that a node answers itself."""
    return f"covey.call.{kind}.{node}"


def file_store(user: str | None) -> tuple[str, str]:
    """The stream of a verified user's files, or else everyone's, and what begins its keys."""
    if user is None:
        return FILE_STORE, FILES
    word = user.replace(".", "=")
    return f"{FILE_STORE}.{word}", f"{USER_FILES}{word}."


def node_queue(node: str) -> str:
    """A node's queue, and the key of its orders."""
    return f"covey.node.{node}"


def service_queue(service: str) -> str:
    """The queue whose holder is the acting instance of a service."""
    return f"covey.service.{service}"


def snapshots(service: str) -> tuple[str, str]:
    """The two streams that hold a service's snapshots."""
    return f"{SNAPSHOTS}{service}.a", f"{SNAPSHOTS}{service}.b"


def topic_reply_to(key: str) -> str:
    """The reply address that stands for `key` on covey's exchange."""
    return f"{_TOPIC_REPLY}{EXCHANGE}/{quote(key, safe='')}"


def of_topic(topic: str) -> str:
    """The routing key of an MQTT topic. To the broker, a `.` in a topic is a `/`."""
    return topic.replace("/", ".")


def reply_route(reply_to: str) -> tuple[str, str] | None:
    """The exchange and key for a reply address, or None if it would reach covey's own queues."""
    if reply_to.startswith(_TOPIC_REPLY):
        key = unquote(reply_to.removeprefix(_TOPIC_REPLY).partition("/")[2])
        own = key.split(".")[0] == EXCHANGE and not key.startswith(REPLIES)
        return None if own else (EXCHANGE, key)
    own = reply_to.startswith("covey.") and not reply_to.startswith(REPLIES)
    return None if own else ("", reply_to)
