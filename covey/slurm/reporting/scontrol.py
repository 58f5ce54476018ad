"""scontrol: shows and changes jobs and nodes. Lists of hosts need no connection."""

import os
from collections.abc import Iterable
from pathlib import Path

from covey.cli.terminal.text import plain
from covey.slurm.notation import expand_hosts
from covey.slurm.options import BadOption, Given, Table
from covey.slurm.reporting import formats
from covey.slurm.reporting.wording import host_list, natural
from covey_schemas.errors import UsageError

OPTIONS = Table("a,all M,cluster,clusters= d,details h,help hide local o,oneliner Q,quiet")
_USAGE = """scontrol [OPTIONS] COMMAND

  show job|node|partition [NAME]
  show hostnames|hostlist|hostlistsorted [HOSTS]
  show config
  hold|release|requeue|requeuehold JOB...
  update JobId=JOB TimeLimit=[+|-]TIME JobName=NAME ArrayTaskThrottle=N Nice=N Priority=N
  update NodeName=HOSTS State=DRAIN|RESUME Reason=TEXT
  ping"""
_COMMANDS = "show", "update", "hold", "uhold", "release", "requeue", "requeuehold", "ping", "help"
_SUBJECTS = "jobs", "jobid", "nodes", "nodename", "partitions", "partitionname", "configuration"
_OF_HOSTS = "hostnames", "hostlist", "hostlistsorted"


def main(arguments: list[str]) -> int:
    values, words = OPTIONS.parse(arguments, mixed=True)
    given = Given(values)
    if "help" in given or (command := _keyword("".join(words[:1]), _COMMANDS)) == "help":
        return formats.print_help(_USAGE, OPTIONS)
    rest = words[1:]
    if command == "show":
        word, _, name = "".join(rest[:1]).partition("=")
        command, rest = _keyword(word, _SUBJECTS + _OF_HOSTS), [name] * bool(name) + rest[1:]
    if command in _OF_HOSTS:
        formats.print_lines(map(plain, _hosts(command, rest)))
        return 0
    from covey.slurm.main import connected
    from covey.slurm.reporting import showing, updating

    if command in (*_SUBJECTS, "ping"):
        return connected(lambda cluster: showing.show(cluster, command, rest, "oneliner" in given))
    return connected(lambda cluster: updating.change(cluster, command, rest))


def _keyword(word: str, known: Iterable[str]) -> str:
    """The first that begins so."""
    if len(word) < 2 or not (meant := [one for one in known if one.startswith(word.lower())]):
        raise BadOption(f"invalid keyword: {word!r:.60}. `scontrol --help` lists those of covey.")
    return meant[0]


def _hosts(command: str, words: list[str]) -> list[str]:
    text = ",".join(words)
    if command == "hostnames" and not words:
        text = os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST", "")
    elif text.startswith("/"):
        text = Path(text).read_text("utf-8-sig", "replace")
    if not (hosts := expand_hosts(text)):
        raise UsageError("host list is empty. Give one, as in gpu[01-03].")
    if command == "hostnames":
        return hosts
    return [host_list(sorted(hosts, key=natural) if command == "hostlistsorted" else hosts)]
