"""The client's connection, which can outwait a restart of any part of the cluster."""

import logging
from collections.abc import Callable
from typing import TypeVar

from covey import access
from covey_bus.caller import Caller
from covey_bus.urls import LoginRefused
from covey_schemas.base import Query
from covey_schemas.errors import Unavailable

T = TypeVar("T")

_PATIENCE = 5.0
_LONGEST_PATIENCE = 20.0


class Link(Caller):
    """A caller to `url`, or to the cluster that the environment selects."""

    def __init__(self, url: str | None) -> None:
        super().__init__(access.url_of(url) if url else access.broker_url())
        self._chosen = bool(url)
        self._silent: set[str] = set()
        self.announce: Callable[[str], None] = logging.getLogger("covey").warning

    async def insist(self, query: Query[T]) -> T:
        """Ask until there is an answer. Gives up only if the local cluster was shut down."""
        patience = _PATIENCE
        while True:
            try:
                answer = await self.ask(query, timeout=patience)
            except LoginRefused:
                raise
            except Unavailable as error:
                if not self._chosen:
                    self.url = access.broker_url()
                if not self._silent:
                    self.announce(f"{error} Still trying.")
                self._silent.add(query.TYPE)
                patience = min(2 * patience, _LONGEST_PATIENCE)
            else:
                self._silent.discard(query.TYPE)
                return answer
