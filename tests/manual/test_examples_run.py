"""The manual's shell and Python blocks run as printed, on one cluster.

A block that cannot is exempt by a rule in shell.py, or by `<!-- not run: REASON -->` above it.
"""

import re

import pytest

from tests.harness import Cluster
from tests.manual import pages, shell
from tests.manual.lab import Lab

NEEDS_A_FRAMEWORK = re.compile(
    r"^(import|from) (torch|tensorflow|jax)|examples/train_\w+\.py", re.MULTILINE
)


def cases(blocks):
    return [
        pytest.param(
            block,
            id=str(block),
            marks=[pytest.mark.full] if NEEDS_A_FRAMEWORK.search(block.text) else [],
        )
        for block in blocks
    ]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    # The manual's example of another home names this one, and so starts no second broker.
    with Cluster(folder / "scratch") as cluster:
        yield Lab(cluster, folder)


def vetted(statements):
    unknown = {words[0] for line in statements for words in shell.commands(line)} - shell.PROGRAMS
    assert not unknown, f"add {unknown} to shell.PROGRAMS, or mark the block as not run"
    return statements


@pytest.mark.parametrize("block", cases(filter(shell.runnable, pages.blocks("sh"))))
def test_shell_block_succeeds(lab, block):
    assert "Traceback" not in lab.type_in(vetted(shell.runnable(block)))


@pytest.mark.parametrize("block", cases(filter(shell.runnable, pages.blocks("console"))))
def test_transcript_is_what_a_reader_sees(lab, block):
    """One that shows its input with `cat` must match in full, and others in their headings."""
    statements, has_input = vetted(shell.runnable(block)), False
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text.replace("\\\n", " "), re.M)
    for statement, printed in steps:
        if statement.startswith("cat "):
            (lab.work / statement.removeprefix("cat ")).write_text(printed)
            has_input = True
        elif statement.strip() in statements:
            shown = lab.type_in([statement])
            if has_input:
                assert shown == printed
            rows = [line.split() for line in shown.splitlines()]
            for heading in re.findall(r"^[A-Z]+(?: +[A-Z]+)+$", printed, re.MULTILINE):
                assert heading.split() in rows, shown


@pytest.mark.parametrize(
    "block", cases(block for block in pages.blocks("python") if not block.exemption)
)
def test_python_block_succeeds(lab, block):
    script = lab.work / f"{block.page.stem}_{block.line}.py"
    script.write_text(block.text)
    argv, env = ["python", script.name], {}
    if "JAX_PROCESS_ID" in block.text:
        argv = ["covey", "run", "-n", "2", "--framework", "jax", "--", *argv]
    if "ca_file" in block.text:
        env["COVEY_TOKEN"] = lab.cluster.json("token", "--role", "observe")["token"]
    before = lab.job_states()

    if re.search(r"\.events\(.*follow=True", block.text):
        with lab.until_ctrl_c(*argv):
            pass
    else:
        assert "Traceback" not in lab.run(*argv, **env)

    # A failed job raises nothing in the client, so the script's success is not enough.
    if ".wait(" in block.text:
        states = [state for job, state in lab.job_states().items() if job not in before]
        assert states[-1] == "succeeded"
