"""Tells a broken node from a broken job: the node fails at once what works elsewhere."""

from collections import OrderedDict, deque

QUICK_SECONDS = 30
STRIKES = 3
TASK_WEIGHT = 0.25
"""An array's tasks often fail in runs for reasons of their own, so each counts for less."""
SUSPENSION_SECONDS = 300
_REMEMBERED = 1000


class Suspects:
    """Each node's quick failures since its last success, and where commands have succeeded."""

    def __init__(self) -> None:
        self._failures: dict[str, deque[tuple[str, float]]] = {}
        self._worked: OrderedDict[str, set[str]] = OrderedDict()
        self._to_check: dict[str, None] = {}

    def failed(self, node: str, signature: str, weight: float = 1) -> None:
        """Note that a command failed quickly on a node."""
        self._failures.setdefault(node, deque(maxlen=_REMEMBERED)).append((signature, weight))
        if signature in self._worked:
            self._to_check[node] = None

    def succeeded(self, nodes: list[str], signature: str) -> None:
        """Note that a command succeeded on these nodes."""
        for node in nodes:
            self.pardon(node)
        if signature not in self._worked:
            self._to_check.update(dict.fromkeys(self._failures))
            if len(self._worked) >= _REMEMBERED:
                self._worked.popitem(last=False)
        self._worked.setdefault(signature, set()).update(nodes)

    def has_worked(self, node: str, signature: str) -> bool:
        """Whether a command has ever succeeded on a node."""
        return node in self._worked.get(signature, ())

    def pardon(self, node: str) -> None:
        """Forget a node's failures."""
        self._failures.pop(node, None)

    def guilty(self) -> list[str]:
        """The nodes against which there is newly enough evidence."""
        nodes, self._to_check = self._to_check, {}
        return [node for node in nodes if self._evidence(node) >= STRIKES]

    def _evidence(self, node: str) -> float:
        return sum(
            weight
            for signature, weight in self._failures.get(node, ())
            if len(where := self._worked.get(signature, ())) > (node in where)
        )
