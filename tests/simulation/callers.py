"""The workload: callers that send every kind of command, and resend it until it is answered."""

import itertools
import json
from functools import partial

from covey_schemas import keys, senders, wire
from covey_schemas.allocations import AllocationGranted, AllocationWaiting
from covey_schemas.base import DEVICE_SCHEDULER, JOB_DRIVER, PORT_ALLOCATOR, PROCESS_MANAGER
from covey_schemas.catalog import QUERIES
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import ReplyTo
from covey_schemas.errors import Code, Rejected
from covey_schemas.jobs import JobAccepted
from covey_schemas.nodes import NodeDrained
from covey_schemas.ports import ClusterResolved, PoolCreated, PortsAcquired
from covey_schemas.processes import ProcessesAccepted
from tests.simulation.changes import WARNING, draw_change
from tests.simulation.clock import require
from tests.simulation.extremist import PREFIX, Extremist
from tests.simulation.people import ADMIN, EVERYONE, OBSERVER, USERS, trespasses
from tests.simulation.stalls import draw_stall

DATASET = "shards"
_CHANGE = "change"
"""Begins the id of a change, which may not suit its job."""
_RESEND_SECONDS = 4
_EXTREMES_SECONDS = 60
"""By then the extremist's jobs are cancelled again, since the log may have lost that."""
_NOT_FOR_BYSTANDERS = (Code.INVALID, Code.LIMIT, Code.TOO_LARGE)


class Callers:
    """Every job fits the cluster and ends by itself, but for the extremist's, which it cancels."""

    def __init__(self, world, seconds):
        self.world, self.random = world, world.random
        self.unanswered = {}
        self._ids = itertools.count(1)
        self._jobs = []
        self._connection = None
        self._sweep_code = self.random.choice("003")
        kinds = [self._single] * 4 + [self._gang] * 3 + [self._array] * 2
        kinds += [self._roles, self._near, self._elastic]
        kinds += [self._allocate, self._lease, self._pool, self._start, self._drain]
        kinds += [lambda: self.sweep(self._node())]
        # Bursts make jobs contend, and put many messages in flight at once.
        bursts = [self.random.uniform(0, seconds) for _ in range(3)]
        for _ in range(self.random.randint(3, 8)):
            when = self.random.choice(bursts) + self.random.expovariate(3)
            world.clock.after(when, self.random.choice(kinds))
        if self._chance(0.5):
            self._contend(bursts[0])
        self._extremist = Extremist(world)
        for _ in range(self.random.choice((0, 2, 4))):
            world.clock.after(self.random.uniform(0, seconds), self._go_to_extremes)

    def _contend(self, when):
        """More work for GPUs than there are, under short waits and perhaps under quotas."""
        pick, after = self.random.choice, self.world.clock.after
        settings = {"preempt-after": pick((0, 1)), "hold-after": pick((0.5, 3))}
        settings["resize-after"] = pick((0.5, 2))
        settings["queue"] = pick(("fair", "fair", "fair", "fifo"))
        for key, value in settings.items():
            after(when / 2, self.send, "config.set", {"key": key, "value": value})
        for _ in range(pick((0, 0, 2))):
            after(when * self.random.uniform(0, 2), self._set_quota)
        if self._chance(0.5):
            after(when * self.random.uniform(0.6, 3), self._elastic)
        for _ in range(7):
            work, gpus = ["work", pick(("2", "5")), "0"], pick((1, 1, 2))
            submit = partial(self._submit, command=work, resources={"gpus": gpus})
            after(when + self.random.expovariate(0.5), submit)

    def _set_quota(self):
        pick, user = self.random.choice, self._user().user
        whose = pick(({"user": user}, {"default": True}, {"group": "g", "members": [user, "cy"]}))
        limit = pick(({"gpus": 2}, {"cpus": 2}, {"jobs": 1}, {"guarantee": 2}, {"share": 4}))
        self.send("quota.set", {**whose, **limit, "max_priority": 1})

    def _go_to_extremes(self):
        kind, data = self._extremist.command()
        self.world.tally[f"extreme {kind}"] += 1
        self.send(kind, data, self.random.choice((ADMIN, *USERS[:2])), PREFIX)
        if self.world.verified:
            self.send(kind, data, OBSERVER, PREFIX)
        kind, data = self._extremist.query()
        body = json.dumps({"type": kind, "id": "q", "data": data}).encode()
        if len(body) <= self.world.message_bytes:
            query = self._call(keys.query(kind), body, self.random.choice(EVERYONE))
            self.world.clock.after(1, self._publish, query)

    def _trespass(self):
        pick = self.random.choice
        if kinds := trespasses(self.world.auditor.fold.cores, self._node()):
            self.send(*pick(pick(kinds)), pick(EVERYONE), PREFIX)

    def sweep(self, node):
        """Different jobs that prefer a node. In some seeds they fail anywhere."""
        for seconds in ("0.01", "0.02", "0.03"):
            spec = {"command": ["work", seconds, self._sweep_code], "retries": 1, "nodes": [node]}
            self.send("job.submit", spec, self._user())

    def hear_reply(self, kind, body):
        self.world.tally["replies to queries"] += 1
        require(len(body) <= self.world.message_bytes, f"the reply to {kind} is too large")
        try:
            wire.decode_reply(body, QUERIES[kind].RETURNS)
        except Rejected as error:
            require(error.code != Code.INTERNAL, error.message)

    def send(self, kind, data, sender=ADMIN, prefix="c"):
        """Where senders are proved, another may send the very same bytes, id and all."""
        name = f"{prefix}{next(self._ids)}"
        body = json.dumps({"type": kind, "id": name, "data": data}).encode()
        if len(body) > self.world.message_bytes:
            return  # The broker would close the sender's own channel.
        self._send(name, self._call(keys.command(kind), body, sender))
        if self.world.verified and self._chance(0.15):
            copy = self._call(keys.command(kind), body, self.random.choice(EVERYONE))
            self.world.tally["reused ids"] += 1
            self.world.clock.after(self.random.choice((0, 0.5)), self._send, name, copy)

    def _send(self, name, command):
        self.world.auditor.something_happened()
        self.unanswered[command[2].address, name] = command
        self.world.tally["commands"] += 1
        self._insist((command[2].address, name))
        if self._chance(0.15):
            self.world.clock.after(self.random.expovariate(1), self._publish, command)

    def _call(self, key, body, sender):
        if not self.world.verified:
            return key, body, ReplyTo("caller")
        return senders.sign(key, sender), body, ReplyTo(f"{sender.replies}caller")

    def hear(self, to, answer):
        self.world.auditor.replied(answer)
        sender = senders.reader(to.address)
        is_own = answer.authid == (sender and sender.user)
        require(is_own, f"{to.address} heard the answer to a command of {answer.authid}")
        if self.unanswered.pop((to.address, answer.cause), None) is None:
            return
        later = partial(self._later, sender)
        match data := answer.data:
            case CommandRejected():
                fair = (
                    answer.cause.startswith((PREFIX, _CHANGE))
                    or data.code not in _NOT_FOR_BYSTANDERS
                )
                require(fair and data.code != Code.INTERNAL, data.message)
            case JobAccepted() if data.job.startswith(PREFIX):
                seconds = self.random.choice((1, 10, 10, 40))
                self.world.clock.after(seconds, self.send, "job.cancel", {"job": data.job}, sender)
            case PoolCreated():
                if not answer.cause.startswith(PREFIX):
                    later("ports.acquire", lease="y", nodes={self._node(): 1}, pool=data.pool)
                later("pool.destroy", pool=data.pool)
            case JobAccepted():
                self._jobs.append(data.job)
                if self._chance(0.2):
                    later("job.cancel", job=data.job)
                for _ in range(self.random.choice((0, 0, 1, 3))):
                    self._change(data.job, sender)
                if self._chance(0.3):
                    self.world.clock.after(self.random.random(), self._enter, data.job, sender)
            case AllocationGranted() | AllocationWaiting():
                if isinstance(data, AllocationGranted) and data.allocation in "xy":
                    work = {"node": data.slots[0].node, "command": self._command(), "grace": 1}
                    later("process.start", allocation=data.allocation, processes=[work])
                later("allocation.release", allocation=data.allocation)
            case PortsAcquired() | ClusterResolved():
                later("ports.release", lease=data.lease)
            case ProcessesAccepted():
                later("process.stop", processes=data.processes, clear=self._chance(0.5))
            case NodeDrained():
                later("node.resume", node=data.node)
        if sender and not answer.cause.startswith(PREFIX) and self._chance(0.3):
            self.world.clock.after(self.random.expovariate(5), self._trespass)

    def _change(self, job, sender):
        known = self.world.auditor.fold.cores[JOB_DRIVER].state.jobs.get(job)
        start = self.random.choice((0.05, 1, 4)) * self.random.random()
        for delay, kind, data in draw_change(self.random, job, bool(known and known.array)):
            self.world.clock.after(start + delay, self.send, kind, data, sender, _CHANGE)

    def _enter(self, job, sender):
        """Only its host's end stops the longer command."""
        known = self.world.auditor.fold.cores[PROCESS_MANAGER].state.processes.values()
        if hosts := [one for one in known if one.job == job]:
            host, work = self.random.choice(hosts), self.random.choice(("0.05", "1e9"))
            guest = {"node": host.node, "beside": host.id, "command": ["work", work, "3"]}
            self.send("process.start", {"processes": [guest]}, sender, _CHANGE)

    def tidy_up(self, cores):
        """Give back what outside callers hold, as an operator would. Never what a job holds."""
        scheduler = cores[DEVICE_SCHEDULER].state
        for name, allocation in scheduler.allocations.items():
            if allocation.job is None:
                self.send("allocation.release", {"allocation": name})
        for name, member in scheduler.nodes.items():
            if member.gone and self._chance(0.5):
                self.send("node.remove", {"node": name})
        for name, job in cores[JOB_DRIVER].state.jobs.items():
            overdue = self.world.clock.now > _EXTREMES_SECONDS
            if job.outcome is not None or job.cancelling:
                continue
            if job.spec.keep_up or (name.startswith(PREFIX) and overdue):
                self.send("job.cancel", {"job": name})
            elif job.spec.hold:
                self.send("job.release", {"job": name})
        known = scheduler.quotas
        for one in filter(None, (known.default, *known.users.values(), *known.groups.values())):
            self.send("quota.clear", {one.scope: one.name or True})
        for name in scheduler.drains:
            self.send("node.resume", {"node": name})
        for name, lease in cores[PORT_ALLOCATOR].state.leases.items():
            if lease.reservation.job is None:
                self.send("ports.release", {"lease": name})
        for name, process in cores[PROCESS_MANAGER].state.processes.items():
            if process.job is None:
                self.send("process.stop", {"processes": {process.node: [name]}, "clear": True})

    def _insist(self, name):
        if name in self.unanswered:
            self._publish(self.unanswered[name])
            self.world.clock.after(_RESEND_SECONDS, self._insist, name)

    def _publish(self, command):
        if self._connection is None or not self._connection.open:
            self._connection = self.world.broker.connect("callers", lambda _: None)
        if self._connection is not None:
            self._connection.publish(*command)

    def _later(self, sender, kind, **data):
        seconds = self.random.choice((0.01, 0.3, 5)) * self.random.random()
        self.world.clock.after(seconds, self.send, kind, data, sender)

    def _chance(self, odds):
        return self.random.random() < odds

    def _user(self):
        return self.random.choice(USERS)

    def _node(self):
        return self.random.choice(self.world.machines).name

    def _command(self):
        pick = self.random.choice
        if self._chance(0.04):
            return ["missing"]
        work = ["work", pick(("0", "0.05", "2", "8", "25")), pick("00003")]
        return work + ["stubborn"] * self._chance(0.2)

    def _submit(self, **spec):
        pick = self.random.choice
        spec = {"command": self._command(), "grace": pick((1, 5)), **spec}
        options = {"retries": pick((1, 2)), "time_limit": pick((1, 10)), "priority": 1}
        spec["preemptible"] = self._chance(0.4)
        spec |= {name: value for name, value in options.items() if self._chance(0.25)}
        if "time_limit" in spec and self._chance(0.5):
            spec |= {"time_retries": pick((0, 1, 2)), "warn": WARNING}
        spec |= {name: True for name in ("hold", "keep_up") if self._chance(0.04)}
        if self._chance(0.25 if "array" in spec else 0.12):
            spec |= draw_stall(self.random)
        if self._jobs and self._chance(0.25):
            spec[pick(("after", "after", "after_any", "after_failure"))] = [pick(self._jobs)]
        if self._chance(0.1):
            spec["job"] = pick(("named", "2"))
        self.send("job.submit", spec | {"user": self._user().user}, self._user())

    def _single(self):
        gpus = self.random.choice((0, 0.5, 0.5, 1, 1, 2))
        self._submit(resources={"gpus": gpus}, ports=self.random.choice((0, 0, 1, 2)))

    def _gang(self):
        pick = self.random.choice
        self._submit(
            replicas=pick((2, 3)),
            resources={"gpus": pick((0, 0.5, 1, 1))},
            ports=pick((0, 1)),
            topology=pick(("pack", "spread")),
            solo=self._chance(0.2),
        )

    def _elastic(self):
        pick, each = self.random.choice, {"resources": {"gpus": 1}}
        helpers = {"replicas": 4, **each}
        size = pick(
            ({**helpers}, {**helpers, "per_node": 1}, {"roles": {"chief": {}, "ps": helpers}})
        )
        self._submit(
            command=["work", pick(("8", "25")), pick("0003")], min_replicas=pick((1, 2)), **size
        )
        if self._chance(0.3):
            self.world.clock.after(self.random.uniform(0, 3), self._drain)

    def _array(self):
        pick = self.random.choice
        options = {"max_parallel": pick((1, 2)), "max_failures": 2, "ports": 1, "replicas": 2}
        self._submit(
            array=f"0-{pick((1, 4, 11))}",
            command=["work", pick(("0", "0", "0.05", "2")), pick("00003")],
            resources={"gpus": pick((0, 0.5, 1))},
            **{name: value for name, value in options.items() if self._chance(0.4)},
        )

    def _roles(self):
        helpers = {"replicas": 2, "command": self._command(), "resources": {"gpus": 1}}
        self._submit(roles={"chief": {}, "ps": helpers}, success=["chief"] * self._chance(0.7))

    def _near(self):
        self._submit(near=DATASET)

    def _allocate(self):
        data = {"count": self.random.choice((1, 2)), "resources": {"gpus": 1}}
        name = self.random.choice("xy")
        data |= {"allocation": name, "wait": self._chance(0.8)}
        self.send("allocation.request", data, self._user())

    def _lease(self):
        name = self.random.choice("xy")
        if self._chance(0.3):
            self.send("cluster.resolve", {"lease": name, "dataset": DATASET}, self._user())
        else:
            nodes = {self._node(): 2, self._node(): 1}
            self.send("ports.acquire", {"lease": name, "nodes": nodes}, self._user())

    def _pool(self):
        self.send("pool.create", {"pool": "p", "first": 21000, "count": 4}, self._user())

    def _start(self):
        processes = [{"node": self._node(), "command": self._command(), "grace": 1} for _ in "ab"]
        self.send("process.start", {"processes": processes})

    def _drain(self):
        self.send("node.drain", {"node": self._node()})
