"""What a node says of processes that make no progress."""

import asyncio
from collections.abc import Callable

from covey_node.accounts import Accounts
from covey_node.keeper_protocol import Spells
from covey_node.runtime import sampling
from covey_node.runtime.keeper_client import KeeperClient
from covey_schemas.base import Event
from covey_schemas.stalls import Activity, ProcessesInspected, ProcessesQuiet


class Stalls:
    """Nothing here waits to be confirmed: each report tells all again, and the driver asks anew."""

    def __init__(
        self, node: str, keeper: KeeperClient, accounts: Accounts | None, wake: Callable[[], None]
    ) -> None:
        self._node, self._keeper, self._accounts, self._wake = node, keeper, accounts, wake
        self._changed: dict[str, None] = {}
        self._answers: dict[tuple[str, str], ProcessesInspected] = {}
        self._sampling: dict[tuple[str, str], asyncio.Future[None]] = {}

    def hear(self, news: Spells) -> None:
        """Take the keeper's news, or its answer to a `Look`."""
        key, states = (news.job, news.round), [_activity(*item) for item in news.spells.items()]
        if not news.round:
            self._changed.update(dict.fromkeys(news.spells))
            self._wake()
        elif not all(one.quiet for one in states):
            self._answer(news.job, ProcessesInspected(self._node, news.round, states))
        elif states and key not in self._sampling:
            self._sampling[key] = asyncio.ensure_future(self._sample(news, states))

    def take(self, everything: bool) -> list[tuple[str, Event]]:
        """The events to publish, each with its job."""
        live = self._keeper.live
        told = sorted(live) if everything else filter(live.__contains__, self._changed)
        by_job: dict[str, list[Activity]] = {}
        for entry in map(self._keeper.entries.get, told):
            if entry is not None and entry.spell:
                states = by_job.setdefault(entry.job or self._node, [])
                states.append(_activity(entry.id, entry.spell))
        events: list[tuple[str, Event]] = []
        events += ((job, ProcessesQuiet(self._node, states)) for job, states in by_job.items())
        events += ((job, answer) for (job, _), answer in self._answers.items())
        self._changed, self._answers = {}, {}
        return events

    async def _sample(self, news: Spells, states: list[Activity]) -> None:
        try:
            samples = await sampling.take(news.pids, news.user, self._accounts)
            self._answer(news.job, ProcessesInspected(self._node, news.round, states, samples))
        finally:
            del self._sampling[news.job, news.round]

    def _answer(self, job: str, answer: ProcessesInspected) -> None:
        self._answers[job, answer.round] = answer
        self._wake()


def _activity(process: str, spell: int) -> Activity:
    return Activity(process, bool(spell % 2), spell)
