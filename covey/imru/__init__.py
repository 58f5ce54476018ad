"""Iterative map-reduce-update jobs: broadcast a value, map it everywhere, reduce, update."""

from covey.imru.codecs import Codec, Converter, Slices
from covey.imru.datasets import Dataset, Files, Partition
from covey.imru.definition import Job
from covey.imru.handle import Handle, JobFailed, attach
from covey.imru.reduction import add
from covey.imru.steps import Again, Done

__all__ = [
    "Again",
    "Codec",
    "Converter",
    "Dataset",
    "Done",
    "Files",
    "Handle",
    "Job",
    "JobFailed",
    "Partition",
    "Slices",
    "add",
    "attach",
]
