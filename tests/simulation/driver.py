"""The task driver of a simulated machine, whose processes have no output, memory or fence."""

import math
from dataclasses import dataclass
from types import SimpleNamespace

from covey_node.keeper.driver import NOT_FOUND, StartFailed
from covey_schemas.capabilities import OWNERS


def nothing(*_, **__):
    return None


@dataclass
class SimulatedTask:
    measured: bool
    attachment = None
    over_limit = out_of_memory = kill = destroy = nothing

    def may_have(self, pid):
        return True


class SimulatedDriver:
    helpers, fences = None, {}
    close = nothing

    def __init__(self, kernel):
        self._kernel, kernel.listeners = kernel, {}
        self.output = SimpleNamespace(fileno=lambda: -1, close=nothing, listeners=kernel.listeners)
        self.capabilities = [OWNERS] * kernel.world.verified

    def start(self, plan, request, entry, follows):
        tenancy = request.tenancy
        try:
            self._kernel.spawn(plan, entry, tenancy and tenancy.account.name)
        except FileNotFoundError:
            raise StartFailed("there is no such program", NOT_FOUND) from None
        return SimulatedTask(measured=bool(plan.memory))

    def tend(self, now, idle):
        return math.inf

    def recover(self, entry):
        return SimulatedTask(measured=False)
