"""When a tree is warned, and when its time is up."""

import math
from dataclasses import dataclass


@dataclass(slots=True)
class TimeLimit:
    """So many `seconds` from `start`. A `warning` is a signal, and how long before their end."""

    start: float
    seconds: float | None = None
    warning: tuple[int, float] | None = None
    warned: bool = False

    @property
    def due(self) -> float:
        """When the warning is, or after it the end."""
        end = math.inf if self.seconds is None else self.start + self.seconds
        return end - self.warning[1] if self.warning and not self.warned else end

    def take_warning(self) -> int | None:
        """The signal, if that is what is due."""
        if self.warning is None or self.warned:
            return None
        self.warned = True
        return self.warning[0]

    def change(self, seconds: float, now: float) -> None:
        """Take another limit. If that puts the warning off, it is given again."""
        self.seconds = seconds
        if self.warning and now < self.start + seconds - self.warning[1]:
            self.warned = False
