"""Reads shell blocks: their statements, their commands, and which of them cannot run in a test."""

import re
import shlex

import typer

from covey.cli.command import app
from tests.manual import pages

CLI = typer.main.get_command(app)

# These leave out the whole block, since its other lines build on them.
BLOCK_RULES = {
    r"^\s*(docker|sudo|systemctl|systemd-run|loginctl)\b": "it would change this machine",
    r"^\s*(sbatch|srun|torchrun|ray)\b": "it needs another runtime",
    r"^\s*ssh\b|\b10\.\d+\.\d+\.\d+\b|\bexample\.(org|com)\b": "it needs another machine",
    r"\bCOVEY_HOME=(?!~/scratch\b)": "it needs a second cluster",
}
STATEMENT_RULES = {
    r"^(pipx?|uv|git clone|python -m (pip|venv))\b": "it installs",
    r"^(make|pytest|python -m (pytest|tests\.))": "it runs this suite, or another",
    r"\bbenchmarks[/.]": "it is a benchmark",
}
# Anything else could reach beyond the test's folder, so a person must look at it first.
PROGRAMS = {
    *("covey", "python", "cat", "cd", "echo", "export", "grep", "head", "jq", "ls", "mkdir"),
    *("printf", "seq", "sleep", "sort", "tail", "wc", "for", "done"),
}


def reason(rules, text):
    return next((why for rule, why in rules.items() if re.search(rule, text, re.MULTILINE)), None)


def statements(block):
    """The logical lines that a reader would type."""
    lines = block.text.replace("\\\n", " ").splitlines()
    if block.language == "console":
        lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return [line.strip() for line in lines if commands(line)]


def runnable(block):
    """The statements that neither a marker, a rule nor their page's own test exempts."""
    lines = statements(block)
    if block.page in (pages.LAB, pages.RECIPES):
        return []
    if block.exemption or reason(BLOCK_RULES, "\n".join(lines)):
        return []
    return [line for line in lines if not reason(STATEMENT_RULES, line)]


def commands(statement):
    """The words of each simple command, without redirections and leading assignments."""
    lexer = shlex.shlex(statement, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    found = [[]]
    for word in lexer:
        if word in ("<", ">", ">>", ">&"):
            if found[-1][-1:] == ["2"]:
                found[-1].pop()
            next(lexer)
        elif re.fullmatch(r"[();|&]+", word):
            found.append([])
        elif found[-1] or not re.match(r"\w+=|do$", word):
            found[-1].append(word)
    return [words for words in found if words]


def covey_arguments(statement):
    """What follows each `covey`, also where another program starts it."""
    return [
        words[words.index("covey") + 1 :] for words in commands(statement) if "covey" in words[:-1]
    ]


def parse(arguments):
    """Parse with the real command line, but run nothing. Returns the parameters."""
    name, *rest = arguments
    if name in options(CLI) or name in ("-h", "--help"):
        return {}
    assert name in CLI.commands, f"covey has no command {name}"
    command, words = CLI.commands[name], [word for word in rest if word != "--help"]
    if subcommands := getattr(command, "commands", None):
        if not words:
            return {}
        name, *words = words
        assert name in subcommands, f"covey {command.name} has no command {name}"
        command = subcommands[name]
    return command.make_context(name, words).params


def options(command):
    """A command's options, with those of its subcommands, by each of their spellings."""
    below = getattr(command, "commands", {}).values() if command is not CLI else ()
    return {
        spelling: parameter
        for one in (command, *below)
        for parameter in one.params
        for spelling in (*parameter.opts, *parameter.secondary_opts)
        if spelling.startswith("-")
    }
