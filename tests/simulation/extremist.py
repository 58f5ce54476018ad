"""A user who sends every type of command and query, with fields at and just past their bounds.

Values are drawn from the messages' own types, so a new message or field is tried unasked.
"""

import base64
from functools import cache

from msgspec import inspect

from covey_schemas import limits
from covey_schemas.base import NAME_PATTERN, SERVICES
from covey_schemas.catalog import COMMANDS, QUERIES
from covey_schemas.units import MOST_SECONDS

PREFIX = "zz"
"""Begins the names of its jobs, and of all else that it makes. It never names another's."""

_NAMES = (PREFIX, PREFIX + "2", PREFIX.ljust(64, "9"))
_TEXTS = ("", 'é\x01"\\', "{job}{rank}", "*", "1")
_LONG = 30_000
_UNITS = {
    "memory": (1, 2**40, "1t"),
    "gpu_memory": (1, "80G"),
    "time_limit": (0.001, MOST_SECONDS),
    "stall": (1, MOST_SECONDS),
    "grace": (0, 1),
    "stop_signal": ("KILL", 64),
    "signal": ("KILL", "STOP", 64),
    "warn": ("USR1@0", "KILL@1", "USR2"),
    "array": ("0", "0-19", f"1-{limits.ARRAY_TASKS}", "1,3,5-99:7"),
    "sha256": ("0" * 64,),
    "since": ("9999-12-31T00:00:00Z",),
    "until": ("0001-01-01T00:00:00Z", "9999-12-31T23:59:59-12:00"),
}
_LEFT_OUT = {"bundle", "sealed_env", "attach", "stdin"}
"""The simulated machines have no files, keys or terminals."""

_KNOWN_WEDGES = (
    {"replicas": 1100, "ports": limits.PORTS_PER_PROCESS, "resources": {"cpus": 0.001}},
    {"near": "shards", "roles": {"chief": {"replicas": limits.REPLICAS - 1}, "worker": {}}},
    {"array": "0-19", "ports": 11},
    {"array": "0-19", "ports": 6, "command": ["work", "25", "0"]},
    {"lines": ["\x01" * 3000] * 40},
    {"replicas": 8, "framework": "none", "command": ["work", "0", "0", "x" * 4000]},
    {"replicas": 900, "framework": "tensorflow", "resources": {"cpus": 0.001}},
)

_type_info = cache(inspect.type_info)


class Extremist:
    def __init__(self, world):
        self.world, self.random = world, world.random

    def command(self):
        """A type and its data."""
        if self.random.random() < 0.25:
            kind, data = "job.submit", self.random.choice(_KNOWN_WEDGES)
        else:
            kind = self.random.choice([*COMMANDS, *["job.submit"] * 6])
            data = self._draw("", _type_info(COMMANDS[kind]), 1)
        if kind == "job.submit":
            data = self._own_job(data)
        elif kind == "job.rerun":
            data["spec"] = self._own_job(data.get("spec", {}))
        elif kind == "process.start" and len(data["processes"]) > 8:
            data["processes"][-1] = {"node": "absent", "command": ["work"]}
        return kind, data

    def query(self):
        kind = self.random.choice(
            [kind for kind, one in QUERIES.items() if one.SERVICE in SERVICES]
        )
        return kind, self._draw("", _type_info(QUERIES[kind]), 1)

    def _own_job(self, drawn):
        """Simulating thousands of processes takes seconds, so such a job gets no ports."""
        job = f"{PREFIX}{self.random.randrange(10**6)}"
        spec = {"command": ["work", "0.05", "0"], "job": job, **drawn}
        groups = [spec, *spec.get("roles", {}).values()]
        if "ports" not in spec and any((group.get("replicas") or 1) > 12 for group in groups):
            spec["ports"] = 11
        if len(spec.get("array") or "") > 6:
            spec["command"] = ["work", "8", "0"]
        return spec

    def _draw(self, name, info, copies):
        """A value for a field. There will be so many `copies` of it, which keeps it short."""
        pick = self.random.choice
        if name in _UNITS:
            return pick(_UNITS[name])
        if name == "command":
            return ["work", pick(("0", "2")), "0", *pick(([], ["x" * (_LONG // copies)]))]
        match info:
            case inspect.Metadata():
                return self._draw(name, info.type, copies)
            case inspect.UnionType():
                return self._draw(name, info.types[0], copies)
            case inspect.StructType():
                odds = min(0.5, 2.5 / max(1, len(info.fields)))
                return {
                    field.name: self._draw(field.name, field.type, copies)
                    for field in info.fields
                    if field.name not in _LEFT_OUT
                    if field.required or self.random.random() < odds
                }
            case inspect.ListType():
                count = self._count(info, copies)
                return [self._draw(name, info.item_type, copies * max(1, count))] * count
            case inspect.TupleType():
                return [self._draw(name, item, copies) for item in info.item_types]
            case inspect.DictType():
                count = self._count(info, copies)
                value = self._draw("", info.value_type, copies * max(1, count))
                first = self._draw(
                    "node" if name in ("nodes", "processes") else "", info.key_type, 99
                )
                return {first if not n else f"{PREFIX}{n}": value for n in range(count)}
            case inspect.StrType(pattern=pattern) if pattern == NAME_PATTERN:
                nodes = [machine.name for machine in self.world.machines]
                return pick([*nodes, PREFIX] if name in ("node", "nodes") else _NAMES)
            case inspect.StrType():
                return pick((*_TEXTS, "x" * min(info.max_length or _LONG, _LONG // copies)))
            case inspect.IntType() | inspect.FloatType():
                low, high = info.ge or 0, 2**63 - 1 if info.le is None else info.le
                return high + 1 if self.random.random() < 0.03 else pick((low, low, high))
            case inspect.LiteralType():
                return pick(info.values)
            case inspect.EnumType():
                return pick(list(info.cls))
            case inspect.BoolType():
                return pick((True, False))
            case inspect.BytesType():
                return base64.b64encode(b"x").decode()
        raise NotImplementedError(f"the extremist cannot draw {name}: {info}")

    def _count(self, info, copies):
        if copies == 1 and self.random.random() < 0.1:
            return info.max_length or 2000
        return self.random.choice((info.min_length or 1, 2))
