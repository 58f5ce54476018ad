"""What each role may do, as RabbitMQ's resource and topic permissions. The patterns are PCRE."""

import re
import shlex

from covey_schemas import keys
from covey_schemas.senders import Role, Sender


def _only(name: str) -> str:
    # `$` would also match before a final newline.
    return re.escape(name) + r"\z"


_NOT_COVEYS = rf"(?!{keys.EXCHANGE}(\.|\z))"
_UNLIKE_COVEYS = rf"(?!{keys.EXCHANGE}([^A-Za-z0-9=-]|\z))"
"""On disk, a stream `covey_log` could not be told from `covey.log`."""
_WORD = r"[^.*#]+"
_UNSIGNED = r"[^~]*\z"


def resources(role: Role) -> dict[str, str]:
    """Which queues and exchanges the role may declare, write and read."""
    own = [_NOT_COVEYS + r"(?!amq\.)", r"amq\.gen-", re.escape(keys.REPLIES)]
    read = [_only(keys.LOG), re.escape(keys.SNAPSHOTS)]
    if role != Role.OBSERVE:
        read.append(_only(keys.FILE_STORE))
    if role == Role.NODE:
        own.append(re.escape(keys.node_queue("")))
        read.append(_only(keys.KEY_STORE))
    write = [*own, _only(keys.EXCHANGE)]
    return {"configure": _any(own), "write": _any(write), "read": _any([*write, *read])}


def topics(role: Role) -> dict[str, str]:
    """Which keys the role may publish, and which patterns it may bind, on covey's exchange."""
    from covey_schemas import forwarding
    from covey_schemas.catalog import NODE_EVENTS

    write = [re.escape(keys.QUERIES), re.escape(keys.node_query("output.read", ""))]
    read = [re.escape(prefix) for prefix in (keys.EVENTS, keys.COMMANDS, keys.HEARTBEATS)]
    # A reply's first word of its own is spelled out, so no wildcard catches other callers'.
    read.append(rf"({re.escape(keys.REPLIES)}|{_NOT_COVEYS}){_WORD}(\.|\z)")
    if role != Role.OBSERVE:
        write.append(re.escape(keys.FILES))
    if role == Role.SUBMIT:
        # A third word would make it one of the job driver's own commands.
        write.append(re.escape(keys.COMMANDS) + r"[^.]+(\.[^.]+)?\z")
        write.append(re.escape(keys.node_query("input.write", "")))
        write += [re.escape(keys.node_query(kind.TYPE, "")) for kind in forwarding.QUERIES]
    if role == Role.NODE:
        write += [re.escape(keys.event(kind, "")) for kind in sorted(NODE_EVENTS)]
        write += [re.escape(keys.HEARTBEATS), re.escape(keys.REPLIES), _only(keys.TO_MQTT)]
        write.append(_NOT_COVEYS)
        for prefix in (keys.node_queue(""), keys.node_query("*.*", "")):
            read.append(re.escape(prefix) + _WORD + r"\z")
    return {"write": _any(write), "read": _any(read)}


def resources_of(sender: Sender) -> dict[str, str]:
    """As `resources`, on a cluster of many users."""
    role, own = sender.role, [re.escape(sender.replies)]
    read = []
    if role != Role.JOIN:
        own += [_UNLIKE_COVEYS + r"(?!amq\.)", r"amq\.gen-", re.escape(keys.REPLIES) + _UNSIGNED]
        read += [_only(keys.LOG), re.escape(keys.SNAPSHOTS)]
    if role == Role.SUBMIT:
        read.append(_only(keys.file_store(sender.user)[0]))
    if role in (Role.NODE, Role.ADMIN):
        read.append(re.escape(keys.FILE_STORE))
    if role == Role.NODE:
        own.append(_only(keys.node_queue(sender.user)))
        read.append(_only(keys.KEY_STORE))
    write = [*own, _only(keys.EXCHANGE)]
    return {"configure": _any(own), "write": _any(write), "read": _any([*write, *read])}


def topics_of(sender: Sender) -> dict[str, str]:
    """As `topics`. A call may also go unsigned, so that a service can say why it is refused."""
    from covey_schemas.catalog import NODE_EVENTS

    role, signed = sender.role, rf"(\.{re.escape(sender.login)})?\z"
    write = [rf"covey\.(ask|call)\.[^~]*{signed}"]
    read = [re.escape(sender.replies)]
    if role != Role.JOIN:
        read += [re.escape(prefix) for prefix in (keys.EVENTS, keys.COMMANDS, keys.HEARTBEATS)]
        read.append(rf"({re.escape(keys.REPLIES)}|{_NOT_COVEYS})[^.*#~]+(\.|\z)")
    if role in (Role.SUBMIT, Role.ADMIN):
        write.append(re.escape(keys.COMMANDS) + rf"[^.~]+(\.[^.~]+)?{signed}")
        write.append(re.escape(keys.file_store(sender.user)[1]))
    if role == Role.NODE:
        node = sender.user
        for kind in sorted(NODE_EVENTS):
            of_itself = kind.startswith("node.")
            write.append(
                _only(keys.event(kind, node)) if of_itself else re.escape(keys.event(kind, ""))
            )
        write += [_only(keys.HEARTBEATS + node), re.escape(keys.REPLIES), _only(keys.TO_MQTT)]
        write += [re.escape(keys.USER_FILES), _NOT_COVEYS]
        read += [_only(keys.node_queue(node)), _only(keys.node_query("*.*", f"{node}.#"))]
    return {"write": _any(write), "read": _any(read)}


def rabbitmqctl_commands(role: Role, user: str, vhost: str) -> str:
    """What gives an existing user this role, on a broker that covey does not run."""
    commands = (
        ["set_permissions", "-p", vhost, user, *resources(role).values()],
        ["set_topic_permissions", "-p", vhost, user, keys.EXCHANGE, *topics(role).values()],
    )
    return "\n".join(shlex.join(["rabbitmqctl", *command]) for command in commands)


def _any(patterns: list[str]) -> str:
    return f"^({'|'.join(patterns)})"
