"""What a node holds for its callers is bounded, and no user can take all of it."""

from collections import Counter

_SHARES = 4
"""One verified user may hold one such part of each bound."""


class Bound:
    """An amount that is held in all, and by each user."""

    def __init__(self, most: int) -> None:
        self.held, self._most = 0, most
        self._by_user: Counter[str | None] = Counter()

    def has_room(self, user: str | None, amount: int) -> bool:
        own = self._by_user[user]
        is_fair = user is None or not own or own + amount <= self._most // _SHARES
        return is_fair and self.held + amount <= self._most

    def add(self, user: str | None, amount: int) -> None:
        self.held += amount
        self._by_user[user] += amount

    def held_by(self, user: str | None) -> int:
        return self._by_user[user]
