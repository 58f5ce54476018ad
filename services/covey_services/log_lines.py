"""The services' own log: one JSON object a line, with the job and the cause where there are any."""

import logging

import msgspec

from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact, moment
from covey_schemas.jobs import JobEvent, JobForgotten

_log = logging.getLogger("covey_services.decisions")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": moment(record.created),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()


def configure() -> None:
    """Send this process's log to stderr in that form."""
    # No line has these, and finding them takes time.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def note(fact: Fact) -> None:
    """Log a decision about a job or a node, or a rejection. The others are only in the broker."""
    data = fact.data
    if isinstance(data, CommandRejected):
        about = {"job": fact.request and fact.request.job, "code": data.code}
    elif isinstance(data, JobEvent) and not isinstance(data, JobForgotten):
        about = {"job": data.job}
    elif data.TYPE.startswith("node."):
        about = {"node": fact.subject}
    else:
        return
    fields = {"service": fact.source, "id": fact.id, "cause": fact.cause, **about}
    _log.info(data.TYPE, extra={"fields": fields})
