"""The fields of an iterative job, and their check."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from covey.imru.codecs import Codec, Converter
from covey.imru.datasets import Dataset, Files
from covey_schemas import limits
from covey_schemas.base import NAME_RULE, is_name
from covey_schemas.errors import UsageError
from covey_schemas.resources import Resources
from covey_schemas.units import Duration, seconds

Configure = Callable[[int, int], Mapping[str, Any]]

_REQUIRED: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class Fields:
    """What the parts that run a job read of it. `imru.Job` adds the ways to run it."""

    name: str = _REQUIRED
    dataset: Sequence[Any] | Dataset | Files = _REQUIRED
    map: Callable[..., Any] = _REQUIRED
    reduce: Callable[[Any, Any], Any] = _REQUIRED
    update: Any = _REQUIRED
    mappers: int | tuple[int, int] | None = None
    mapper_resources: Resources = Resources()  # noqa: RUF009
    update_resources: Resources = Resources()  # noqa: RUF009
    config: Configure | Sequence[Configure] = ()
    input_codec: Codec | None = None
    output_codec: Codec | None = None
    result_codec: Codec | None = None
    input_converter: Converter | None = None
    output_converter: Converter | None = None
    result_handler: Callable[[Any], object] | None = None
    collect_garbage: bool = False
    retries: int = 10
    checkpoint_interval: Duration = 10
    round_time_limit: Duration | None = None
    transport: Literal["auto", "tcp"] = "auto"
    python: str | None = None

    def partitions(self) -> list[Any]:
        """The data of each partition, where the submitter can know it."""
        if isinstance(self.dataset, Dataset):
            raise UsageError(
                f"dataset: only nodes know the files of {self.dataset.name}. "
                "To run locally, give imru.Files(pattern) instead."
            )
        return self.dataset.paths() if isinstance(self.dataset, Files) else list(self.dataset)

    def configure(self, index: int, count: int) -> dict[str, Any]:
        """One partition's configuration: what the generators give, the later over the earlier."""
        generators = [self.config] if callable(self.config) else self.config
        return {key: value for one in generators for key, value in one(index, count).items()}


def _has(thing: object, *methods: str) -> bool:
    return all(callable(getattr(thing, method, None)) for method in methods)


def _instance_with(*methods: str) -> Callable[[Any], bool]:
    return lambda value: _has(value, *methods) and not isinstance(value, type)


def _whole(least: int, most: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and least <= value <= most


def _is_duration(value: Any) -> bool:
    try:
        return isinstance(value, int | float | str) and seconds(value) >= 0
    except UsageError:
        return False


def _is_dataset(value: Any) -> bool:
    if isinstance(value, Dataset):
        return isinstance(value.name, str) and bool(is_name(value.name))
    listed = isinstance(value, Sequence) and not isinstance(value, str | bytes) and len(value) > 0
    return listed or isinstance(value, Files)


_RESOURCES = (lambda value: isinstance(value, Resources), "covey.Resources(...)")
_CODEC = (_instance_with("encode", "decode"), "an object with encode(value) and decode(data)")
_CONVERTER = (_instance_with("split", "join"), "an object with split(value) and join(chunks)")


def _is_mappers(value: Any) -> bool:
    counts = list(value) if isinstance(value, tuple | list) and len(value) == 2 else [value]
    return all(map(_whole(1, limits.REPLICAS - 1), counts)) and counts == sorted(counts)


_RULES: dict[str, tuple[Callable[[Any], object], str]] = {
    "name": (lambda value: isinstance(value, str) and value, "some text"),
    "dataset": (
        _is_dataset,
        f"a list of values, imru.Files(pattern), or imru.Dataset(name) with {NAME_RULE}",
    ),
    "map": (
        lambda value: _has(value, "map") if isinstance(value, type) else callable(value),
        "a class with __init__(partition) and map(value), not an instance of it",
    ),
    "reduce": (callable, "a function of two map outputs"),
    "update": (
        _instance_with("initialize", "update"),
        "an object with initialize() and update(reduced), not its class",
    ),
    "mappers": (
        _is_mappers,
        f"a whole number from 1 to {limits.REPLICAS - 1}, or a pair (least, most)",
    ),
    "mapper_resources": _RESOURCES,
    "update_resources": _RESOURCES,
    "config": (
        lambda value: all(map(callable, value if isinstance(value, list | tuple) else [value])),
        "a function of (index, count) that returns a dict, or a list of such functions",
    ),
    "input_codec": _CODEC,
    "output_codec": _CODEC,
    "result_codec": _CODEC,
    "input_converter": _CONVERTER,
    "output_converter": _CONVERTER,
    "result_handler": (callable, "a function of one result"),
    "collect_garbage": (lambda value: isinstance(value, bool), "True or False"),
    "retries": (_whole(0, limits.RETRIES), f"a whole number from 0 to {limits.RETRIES}"),
    "checkpoint_interval": (_is_duration, 'seconds, or a duration such as "5m"'),
    "round_time_limit": (
        lambda value: _is_duration(value) and seconds(value),
        'seconds above 0, or a duration such as "5m"',
    ),
    "transport": (lambda value: value in ("auto", "tcp"), '"auto" or "tcp"'),
    "python": (lambda value: isinstance(value, str) and value, "the path of a Python"),
}


def problems(job: Fields) -> Iterator[str]:
    """What is wrong with each field, and what to give instead."""
    for name, (is_right, wanted) in _RULES.items():
        value = getattr(job, name)
        if value is None and name in ("name", "dataset", "map", "reduce", "update"):
            yield f"{name}: missing. Give {wanted}."
        elif not (value is getattr(Fields, name) or is_right(value)):
            yield f"{name}: got {' '.join(repr(value).split()):.60}. Give {wanted}."
    if isinstance(job.dataset, Dataset) and job.mappers is not None:
        yield "mappers: each node that owns part of a named data set runs one. Leave it out."
