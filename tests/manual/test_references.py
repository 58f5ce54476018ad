"""What the manual names exists, also where it cannot be run, and it names all that exists."""

import ast
import re
import subprocess
import tomllib
from urllib.parse import unquote, urlsplit

import pytest
import typer

from covey.job_file import load_job
from covey.provision import kinds
from covey_node.devices import device_file
from tests.manual import pages, shell
from tests.manual.pages import PAGES, README, ROOT
from tests.manual.shell import CLI

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

PLACEHOLDER = re.compile(r"[A-Z]{2,}|^[A-Z]$|\|")
SOURCE_PATH = re.compile(
    r"(?<![\w./~-])(?:benchmarks|compose|docs|examples|schemas|tests)/[\w./*@-]*"
)


def each_block(*languages):
    return pytest.mark.parametrize("block", pages.blocks(*languages), ids=str)


def code(page):
    return [*pages.spans(page), *(block.text for block in pages.blocks(pages=[page]))]


def check_synopsis(text):
    """Prose may leave out an argument or a value, or write a placeholder for it."""
    for name, *rest in shell.covey_arguments(re.sub(r"[][…]|\.\.\.", "", text).replace("|", "/X")):
        known = shell.options(CLI.commands[name]) if name in CLI.commands else {}
        kept = []
        while rest and rest[0] != "--":
            word = rest.pop(0)
            if word not in known or known[word].is_flag:
                kept.append(word)
            elif rest and not rest[0].startswith("--"):
                value = rest.pop(0)
                if not (PLACEHOLDER.search(value) or "/X" in value):
                    kept += [word, value]
        try:
            shell.parse([name, *kept, *rest])
        except typer.BadParameter as error:
            if not error.format_message().startswith("Missing argument"):
                raise


def test_no_block_escapes_by_its_language():
    """tests/wire sends the JSON blocks of messages.md."""
    known = {"sh", "console", "python", "toml", "json", "yaml", "text", ""}
    for block in pages.blocks():
        assert block.language in known, f"{block}: use one of {sorted(known)}"
        if block.language in ("text", ""):
            assert not re.search(r"^(\$ )?covey [a-z]", block.text, re.M), f"{block} is shell"


@each_block("sh", "console")
def test_shell_block_parses(block):
    statements = shell.statements(block)
    assert statements
    subprocess.run(["bash", "-n"], input="\n".join(statements), text=True, check=True)
    for statement in statements:
        for arguments in shell.covey_arguments(statement):
            shell.parse(arguments)


@each_block("python")
def test_python_block_parses(block):
    assert ast.parse(block.text).body


@each_block("toml")
def test_toml_block_loads(block, tmp_path):
    path = tmp_path / "block.toml"
    path.write_text(block.text)
    if tomllib.loads(block.text).keys() & {"command", "roles"}:
        job = load_job(path, None, {})
        assert job.command or job.roles
    elif any("max" in table for table in tomllib.loads(block.text).values() if type(table) is dict):
        assert kinds.load(path)
    else:
        assert device_file.load(path)


@each_page
def test_inline_commands_parse(page):
    for span in pages.spans(page):
        if re.match(r"(\w+=\S+ )*covey ", span):
            print(span)
            check_synopsis(span)


@pytest.mark.parametrize("text", ["covey jobz", "covey logs JOB --tial N", "covey run --ports two"])
def test_a_wrong_inline_command_is_noticed(text):
    with pytest.raises(Exception, match=r"no command|No such option|not a whole number"):
        check_synopsis(text)


@each_page
def test_tables_list_real_options(page):
    real = {name for command in (CLI, *CLI.commands.values()) for name in shell.options(command)}
    for heading, cell in pages.cells(page):
        if re.fullmatch(r"covey|Flag|Option( of .*)?", heading):
            spans = " ".join(part.content for part in cell if part.type == "code_inline")
            assert set(re.findall(r"(?<!\S)--[a-z-]+", spans)) <= real


@pytest.mark.parametrize("name", ["covey", *CLI.commands])
def test_every_command_and_option_is_in_the_manual(name):
    """An option counts only on a page that also names its command."""
    texts = ["\n".join(code(page)) for page in PAGES if page.name != "equivalents.md"]
    about = [text for text in texts if re.search(rf"(^|covey ){name}( |$)", text, re.MULTILINE)]
    assert about, f"no page names `covey {name}`"
    words = set(re.findall(r"[\w-]+", "\n".join(about)))
    options = shell.options(CLI.commands.get(name, CLI)).values()
    assert not {one.opts[-1] for one in options if not (one.hidden or words & set(one.opts))}


@each_page
def test_named_files_and_targets_exist(page):
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for text in code(page):
        for path in SOURCE_PATH.findall(text):
            assert any(ROOT.glob(path.rstrip("/."))), f"{path} does not exist"
        for target in re.findall(r"^make ([a-z-]+)", text, re.MULTILINE):
            assert target in targets


@each_page
def test_links_resolve(page):
    for link in map(urlsplit, pages.links(page)):
        if not link.scheme:
            target = (page.parent / unquote(link.path)).resolve() if link.path else page
            assert target.exists(), link.geturl()
            if link.fragment and target.suffix == ".md":
                assert link.fragment in pages.anchors(target), link.geturl()


def test_the_readme_lists_every_page():
    listed = {
        ROOT / part.attrs["href"]
        for _, cell in pages.cells(README)
        for part in cell
        if part.type == "link_open"
    }
    assert not set(PAGES) - {README} - listed
