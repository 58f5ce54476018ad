import re
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from covey import UsageError
from covey.cli.command import app
from covey.cli.job_options import FLAGS
from covey.cli.parameters import remark_on_time_limit
from covey.cli.table import COMMANDS
from covey.cli.wording import reword

OPTIONS = {"time_limit": "--time-limit", "max_parallel": "--max-parallel", "job": "--job"}


def refusal(*arguments):
    with patch("sys.argv", ["covey", *(words := list(map(str, arguments)))]):
        error = CliRunner().invoke(app, words).exception
    assert isinstance(error, UsageError), error
    return str(error)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--replicas 0", "--replicas: give 1 or more."),
        ("--cpus 0", "--cpus: give 0.001 or more."),
        ("--gpu-memory lots", "--gpu-memory: 'lots' is not"),
        ("--device fpga=-1", "--device 'fpga': give 0 or more."),
        ("--fatal-code 256", "--fatal-code: give at most 255."),
        ("--gpu-model a100", "--gpu-model names a model, but no GPU is asked for. Add --gpus."),
        ("--gpus 1 --device gpu=1", "--gpus and --device both ask for GPUs. Keep only --gpus."),
        ("--max-parallel 2", "--max-parallel and --max-failures are for arrays. Add --array or"),
        ("--strict", "--strict makes --node and --rack binding"),
        ("--near data -n 2", "-n and --per-node are for --near,"),
        ("--gpus gpu:2", "--gpus N: 'gpu:2' is not a number. Write --gpus 2."),
        ("-c4", "there is no option -c. Use --cpus"),
        ("--mem=3G", "there is no option --mem. Use --memory"),
        ("--time 5", "there is no option --time. Use --time-limit"),
    ],
)
def test_an_error_names_the_option_as_it_was_typed(arguments, complaint):
    assert refusal("submit", *arguments.split(), "true").startswith(complaint)


def test_a_job_file_keeps_its_own_names(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text('command = "true"\nmax_parallel = 2\n')
    assert refusal("submit", "-f", path).startswith(f"{path}: max_parallel and max_failures")
    assert refusal("submit", "-f", path, "--array", "x").startswith("--array: 'x'")


@pytest.mark.parametrize(
    "text",
    [
        "cannot read /data/time_limit or max_parallel.txt.",
        "'time_limit' is not `max_parallel`.",
        "job 7 has already ended.",
        "there is no job time_limit.",
    ],
)
def test_what_users_wrote_is_not_reworded(text):
    assert reword(text, OPTIONS, {"time_limit"} if text.startswith("there") else ()) == text


def test_a_quota_names_the_option(cluster):
    cluster.covey("quota", "set", "--user", "hasty", "--max-time", "1h")
    try:
        hasty = {"LOGNAME": "hasty"}
        done = cluster.covey("submit", "--time-limit", "2h", "true", env=hasty, check=False)
    finally:
        cluster.covey("quota", "clear", "--user", "hasty")
    assert done.stderr.startswith("covey: --time-limit 2h00m is above 1h00m")


@pytest.mark.parametrize(
    ("limit", "remarked"),
    [("30", True), (30, True), ("+1.5", True), ("30s", False), ("0:30:00", False), (None, False)],
)
def test_only_a_time_limit_without_a_unit_gets_a_remark(capsys, limit, remarked):
    remark_on_time_limit(limit)
    assert ("in seconds, not in minutes" in capsys.readouterr().err) == remarked


def test_help_for_a_command_has_each_option_in_a_section():
    text = CliRunner().invoke(app, ["help", "submit"]).output
    assert text == CliRunner().invoke(app, ["submit", "--help"]).output
    sections = dict(re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", text))
    assert "--max-parallel" in sections["Arrays"]
    assert all(flag.usage.split()[0] in sections[flag.section] for flag in FLAGS.values())


def test_help_lists_each_command_once_in_a_section():
    text = CliRunner().invoke(app, ["help"]).output
    assert sorted(re.findall(r"(?m)^  ([a-z]+)  ", text)) == sorted(COMMANDS)
    assert re.search(r"Start jobs:\n  run ", text)
    assert re.search(r"More:\n  help .*\n\Z", text)
