"""Tells a broken node from a broken job: the node fails at once what then works elsewhere.

One such command only keeps away from the node, since the fault may lie with its own files. Several
different ones make the node a suspect.
"""

from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass

from covey_schemas.jobs import JobEnded, JobRetrying, JobSucceeded, SubmitJob
from covey_schemas.processes import Exit
from covey_services.job_driver.state import Holding

QUICK_SECONDS = 30
COMMANDS = 3
"""So many different ones make a suspect."""
TASK_WEIGHT = 0.5
"""An array's tasks often fail in runs for reasons of their own, so each counts for less."""
_OWN_CAUSES = ("exit", "start_failed")
_REMEMBERED = 1000


@dataclass
class Strikes:
    """One command's failures on one node. `confirmed`: it has succeeded elsewhere after one."""

    weight: float = 0
    latest: float = 0
    confirmed: bool = False


class Suspects:
    """Where each command has been failing, and what each node has failed since its last success."""

    def __init__(self) -> None:
        self._strikes: OrderedDict[int, dict[str, Strikes]] = OrderedDict()
        self._failed: dict[str, dict[int, bool]] = {}
        """For each node, whether each of those commands went on to succeed elsewhere."""
        self._worked: OrderedDict[int, set[str]] = OrderedDict()
        self._to_check: dict[str, None] = {}

    def gang_ended(
        self, spec: SubmitJob, holding: Holding, data: JobRetrying | JobEnded, now: float
    ) -> None:
        """Note how an attempt has ended."""
        quick = now - holding.granted < QUICK_SECONDS
        if isinstance(data, JobSucceeded):
            self._succeed({slot.node for slot in holding.slots}, _signature(spec))
        elif quick and data.failure and data.reason and data.reason.code in _OWN_CAUSES:
            self._fail(data.failure.node, _signature(spec), 1, now)

    def tasks_ended(self, spec: SubmitJob, node: str, lane: Holding, ends: list[Exit]) -> None:
        """Note how some of an array's tasks have ended."""
        codes = [end.exit_code for end in ends if end.cause in _OWN_CAUSES]
        signature = _signature(spec)
        if 0 in codes:
            self._succeed([node], signature)
            self._worked.setdefault(signature, set()).add(node)
            if len(self._worked) > _REMEMBERED:
                self._worked.popitem(last=False)
        # Tasks differ, so a few failures say nothing of a node on which others have worked.
        elif codes and node not in self._worked.get(signature, ()):
            # The time of their end is on the node's clock.
            self._fail(node, signature, TASK_WEIGHT * len(codes), lane.granted)

    def _fail(self, node: str, signature: int, weight: float, now: float) -> None:
        strikes = self._strikes.setdefault(signature, {}).setdefault(node, Strikes())
        strikes.weight, strikes.latest = strikes.weight + weight, max(strikes.latest, now)
        self._failed.setdefault(node, {}).setdefault(signature, False)
        if len(self._strikes) > _REMEMBERED:
            self._forget(next(iter(self._strikes)))

    def _succeed(self, nodes: Collection[str], signature: int) -> None:
        for node in nodes:
            self._failed.pop(node, None)
        if (by_node := self._strikes.get(signature)) is None:
            return
        if any(node in by_node for node in nodes):
            # It has both failed and succeeded on one node, so its failures say nothing of any.
            self._forget(signature)
            return
        for node, strikes in by_node.items():
            strikes.confirmed = True
            if (failed := self._failed.get(node, {})).get(signature) is False:
                failed[signature], self._to_check[node] = True, None

    def _forget(self, signature: int) -> None:
        for node in self._strikes.pop(signature):
            self._failed.get(node, {}).pop(signature, None)

    def pardon(self, node: str) -> None:
        """Forget a node's failures."""
        self._failed.pop(node, None)
        for by_node in self._strikes.values():
            by_node.pop(node, None)

    def strikes(self, spec: SubmitJob) -> dict[str, Strikes]:
        """The nodes on which a job's command has failed, and has not succeeded since."""
        return self._strikes.get(_signature(spec), {}) if self._strikes else {}

    def guilty(self) -> list[str]:
        """The nodes against which there is newly enough evidence."""
        nodes, self._to_check = self._to_check, {}
        return [node for node in nodes if sum(self._failed.get(node, {}).values()) >= COMMANDS]


def _signature(spec: SubmitJob) -> int:
    """Equal for jobs that run the same command."""
    of_roles = (word for role in spec.roles.values() for word in role.command or ())
    return hash((*spec.command, *of_roles, spec.cwd, bool(spec.array or spec.lines)))
