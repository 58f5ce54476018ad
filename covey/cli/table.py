"""The `covey` command's subcommands."""

from importlib import import_module
from typing import Any

COMMANDS = {
    "run": "run",
    "submit": "run",
    "wait": "control",
    "cancel": "control",
    "update": "changes",
    "hold": "changes",
    "release": "changes",
    "requeue": "changes",
    "signal": "changes",
    "rerun": "changes",
    "exec": "entering",
    "attach": "entering",
    "forward": "forward",
    "logs": "logs",
    "show": "show",
    "why": "why",
    "jobs": "listings",
    "nodes": "listings",
    "devices": "devices",
    "ports": "ports",
    "usage": "usage",
    "quota": "quotas",
    "config": "quotas",
    "drain": "devices",
    "resume": "devices",
    "remove": "devices",
    "simulate": "simulate",
    "events": "events",
    "export": "events",
    "replay": "replay",
    "dashboard": "dashboard",
    "up": "cluster",
    "down": "cluster",
    "restart": "cluster",
    "status": "cluster",
    "doctor": "cluster",
    "url": "cluster",
    "token": "token",
    "whoami": "token",
    "backup": "backups",
    "restore": "backups",
    "node": "node",
    "provision": "provision",
    "service": "service",
    "slurm": "slurm",
    "help": "helping",
}
"""Each command is the function or group of its name, in this module of `covey.cli.commands`."""

SECTIONS = {
    "Start jobs": "run submit rerun slurm",
    "Watch jobs": "jobs show why logs wait",
    "Get into a job": "exec attach forward",
    "Change jobs": "cancel update hold release requeue signal",
    "See the cluster": "nodes devices ports usage dashboard",
    "Look back": "events export replay simulate",
    "Run a cluster": "up down restart status doctor node provision service backup restore",
    "Administer it": "quota config drain resume remove token whoami url",
}
TAKE_A_COMMAND_LINE = {"run", "submit"}
BRIEF = {"run", "listings", "show", "why", "logs", "control", "changes", "entering"}
"""The modules of the commands that people wait for. They import no typer, and leave no threads."""


def load(name: str) -> Any:
    """Only this command's module is imported, which keeps start-up quick."""
    return getattr(import_module(f"covey.cli.commands.{COMMANDS[name]}"), name)
