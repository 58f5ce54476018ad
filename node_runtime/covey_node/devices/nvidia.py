"""NVIDIA GPUs as a node offers them: which ones, in what health, and under what names."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import combinations

import pynvml as nvml

from covey_node.devices.cards import Card, Unit, ask, link, read_cards
from covey_node.devices.survey import CUDA_VISIBLE, Survey, selecting
from covey_schemas.nodes import Device, DeviceUsage
from covey_schemas.resources import GPU
from covey_schemas.units import format_memory

APPLICATION_XIDS = {13, 31, 43, 45, 68, 109}
"""A program's own errors, after which the GPU is sound."""

_NO_DRIVER = {nvml.NVML_ERROR_LIBRARY_NOT_FOUND, nvml.NVML_ERROR_DRIVER_NOT_LOADED}
_EVENTS_PER_SURVEY = 256
_TOLERATED_MIB = 1536
_TOLERATED_PART = 0.1
_CROWDED_SURVEYS = 2
_REMEDY = "Once it is mended, run `covey resume` on its node."
_log = logging.getLogger(__name__)


class Nvidia:
    """A GPU's id is its UUID. `limit` is the node's own CUDA_VISIBLE_DEVICES."""

    def __init__(self, limit: str | None) -> None:
        self.is_absent = False
        """The machine has no driver."""
        self._limit = limit
        self._initialised = False
        self._cards: list[Card] | None = None
        self._offered: list[tuple[Card, Unit]] = []
        self._links: list[list[str]] | None = None
        self._indices: dict[str | None, str] = {}
        self._quarantined: dict[str | None, str] = {}
        self._crowded: dict[str, int] = {}

    def variables(self, ids: Sequence[str]) -> dict[str, str]:
        """What shows a process these GPUs: indices where they are certain, else UUIDs."""
        if self.is_absent and self._limit is None:
            return {}
        indices = self._indices
        return selecting(CUDA_VISIBLE, [indices.get(uuid, uuid) for uuid in ids])

    def survey(self, held: Collection[str], afresh: bool = False) -> Survey:
        """Look at every GPU. `held` are in use by covey's processes. This blocks."""
        if afresh or (self._cards is None and not self.is_absent):
            self._discover()
        for card in self._cards or ():
            self._check(card)
        devices, usage = [], []
        for card, unit in self._offered:
            name = unit.uuid or f"index-{card.index}"
            used = load = crowd = None
            if not card.fault and unit.handle is not None:
                try:
                    used, load = _used(unit), _load(unit)
                    crowd = self._crowd(name, unit, 0 if name in held else used or 0)
                except nvml.NVMLError as error:
                    card.fault = f"does not answer ({error})"
            fault = card.fault or self._quarantined.get(unit.uuid)
            problem = f"{fault}. {_REMEDY}" if fault else crowd
            if unit.handle is None and not fault:
                problem = "is in MIG mode with no instance. Create some, and run `covey resume`."
            withheld = problem and f"GPU {card.index} {problem}"
            devices.append(Device(GPU, name, unit.model, unit.memory, unit.uuid, withheld))
            usage.append(DeviceUsage(GPU, name, load, used))
        self._indices = _cuda_indices(self._cards or [])
        return Survey(devices, self._links, usage)

    def _discover(self) -> None:
        earlier, self._cards, self._offered = self._cards or [], None, []
        self._quarantined, self._links = {}, None
        for card in earlier:
            if card.events is not None:
                with suppress(nvml.NVMLError):
                    nvml.nvmlEventSetFree(card.events)
        if self._initialised:
            # NVML lists the cards once, when it is initialised.
            with suppress(nvml.NVMLError):
                nvml.nvmlShutdown()
        self._initialised = self.is_absent = False
        try:
            nvml.nvmlInit()
        except nvml.NVMLError as error:
            self.is_absent = error.value in _NO_DRIVER
            if self.is_absent:
                return
            raise
        self._initialised = True
        cards = read_cards()
        for card, before in zip(cards, earlier, strict=False):
            if card.fault and len(cards) == len(earlier):
                card.uuid, card.units = before.uuid, before.units
        self._offered = _within(self._limit, cards)
        labels = {(card.index, card.index): link(card, card) for card in cards}
        for one, other in combinations(cards, 2):
            labels[one.index, other.index] = labels[other.index, one.index] = link(one, other)
        self._links = [
            ["X" if a is b else labels[one.index, other.index] for other, b in self._offered]
            for one, a in self._offered
        ] or None
        self._cards = cards

    def _check(self, card: Card) -> None:
        """Cards that are not offered count too, because losing one renumbers the rest."""
        if card.fault:
            return
        try:
            for _ in range(_EVENTS_PER_SURVEY if card.events is not None else 0):
                try:
                    event = ask(nvml.nvmlEventSetWait_v2, card.events, 0)
                except nvml.NVMLError_Timeout:
                    break
                if event is None:
                    break
                if event.eventData not in APPLICATION_XIDS:
                    fault = f"reported Xid {event.eventData}"
                    hit = [unit for unit in card.units if unit.instance == event.gpuInstanceId]
                    self._quarantined |= {unit.uuid: fault for unit in hit}
                    if not hit:
                        card.fault = fault
                        return
            ask(nvml.nvmlDeviceGetMemoryInfo, card.handle)
        except nvml.NVMLError as error:
            card.fault = f"does not answer ({error})"

    def _crowd(self, name: str, unit: Unit, foreign: int) -> str | None:
        """Whose memory it is follows from the ledger. NVML's pids may be of another namespace."""
        tolerated: float = _TOLERATED_MIB
        if unit.memory:
            tolerated = min(max(tolerated, unit.memory * _TOLERATED_PART), unit.memory / 2)
        # One sighting may be a job of covey's that has just begun or ended, except at the start.
        seen = self._crowded.get(name, _CROWDED_SURVEYS) + 1 if foreign > tolerated else 0
        self._crowded[name] = seen
        if seen < _CROWDED_SURVEYS:
            return None
        pids = ", ".join(
            str(process.pid)
            for process in ask(nvml.nvmlDeviceGetComputeRunningProcesses, unit.handle) or ()
        )
        return (
            f"has {format_memory(foreign)} in use by a process that covey did not put there"
            + (f" (pid {pids:.60})" if pids else "")
            + ". It is offered again when that ends."
        )


def _used(unit: Unit) -> int | None:
    if (memory := ask(nvml.nvmlDeviceGetMemoryInfo, unit.handle)) is not None:
        return int(memory.used >> 20)
    processes = ask(nvml.nvmlDeviceGetComputeRunningProcesses, unit.handle) or ()
    return sum(process.usedGpuMemory or 0 for process in processes) >> 20 or None


def _load(unit: Unit) -> float | None:
    rates = ask(nvml.nvmlDeviceGetUtilizationRates, unit.handle)
    return None if rates is None else rates.gpu / 100


def _cuda_indices(cards: list[Card]) -> dict[str | None, str]:
    """CUDA leaves out cards that it cannot use, so with one of those no index can be trusted."""
    if any(card.fault or card.is_split or not card.bus for card in cards):
        return {}
    by_bus = sorted(cards, key=lambda card: card.bus or "")
    return {card.uuid: str(index) for index, card in enumerate(by_bus)}


def _within(limit: str | None, cards: list[Card]) -> list[tuple[Card, Unit]]:
    """The units that `limit` names. As in CUDA, the list ends at its first invalid entry."""
    units = [(card, unit) for card in cards for unit in card.units or [Unit(None, card.uuid)]]
    if limit is None:
        return units
    chosen: set[int] = set()
    for word in map(str.strip, limit.split(",")):
        matches: dict[object, list[int]] = {}
        for at, (card, unit) in enumerate(units):
            if word == str(card.index) or _abbreviates(word, card.uuid):
                matches.setdefault(card.index, []).append(at)
            elif _abbreviates(word, unit.uuid):
                matches[unit.uuid] = [at]
        if len(matches) != 1:
            if word not in ("", "-1"):
                message = "%s: %r names %d GPUs, so it and the entries after it are left out"
                _log.warning(message, CUDA_VISIBLE, word, len(matches))
            break
        chosen.update(*matches.values())
    return [units[at] for at in sorted(chosen)]


def _abbreviates(word: str, uuid: str | None) -> bool:
    return len(word) > len("GPU-") and (uuid or "").lower().startswith(word.lower())
