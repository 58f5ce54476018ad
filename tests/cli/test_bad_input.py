import socket

import pytest

from covey.cli.job_options import FLAGS
from covey.client.submission import JobOptions, SyncedJob
from covey_schemas.resources import Resources
from tests.harness import Cluster


def only_line(done):
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    assert line.startswith("covey: ")
    return line


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("run", "nothing to run"),
        ("run --memory lots true", "'lots' is not an amount of memory"),
        ("run -n 0 true", "covey: -n: give 1 or more."),
        ("run --gpus a100:2 true", "Write --gpus 2 --gpu-model a100."),
        ("run -N 2 true", "there is no option -N. Give -n"),
        ("quota set --default --max-time soon", "covey: --max-time: 'soon'"),
        ("cancel", "give either the jobs to cancel, or filters"),
        ("cancel --mine 7", "give either the jobs to cancel, or filters"),
        ("cancel --mine --name=", "--name: it is empty"),
        ("help rn", "Did you mean `run`"),
        ("run --env A true", "--env NAME=VALUE: 'A' has no `=`"),
        ("run --device fpga=x true", "not a whole number"),
        ("run --framework tourch true", "torch"),
        ("run -f absent.toml", "absent.toml: No such file"),
        ("run echo \udc80", "not valid UTF-8"),
        ("jobs --state runing", "Did you mean `running`"),
        ("jobs --since lately", "--since: 'lately' is not a time"),
    ],
)
def test_a_usage_error_is_one_line_and_starts_nothing(tmp_path, arguments, complaint):
    with Cluster(tmp_path / "home") as idle:
        done = idle.covey(*arguments.split(), check=False)
        assert not idle.home.exists()
    assert done.returncode == 2
    assert complaint in only_line(done)


def test_no_cluster(tmp_path):
    done = Cluster(tmp_path).covey("submit", "true", check=False)
    assert done.returncode == 125
    assert "covey up" in only_line(done)


def test_a_broker_that_is_down_is_named_without_its_password(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        done = Cluster(tmp_path, f"amqp://me:hunter2@{place}").covey("run", "true", check=False)
    assert done.returncode == 125
    assert place in only_line(done)
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize("command", ["show", "wait", "logs", "cancel"])
def test_an_unknown_job(cluster, command):
    done = cluster.covey(command, "never-was", check=False)
    assert done.returncode == 2
    assert "never-was" in only_line(done)


@pytest.mark.parametrize(
    ("arguments", "code", "subject"),
    [(["no-such-program"], 127, "no-such-program"), (["--cwd", "/no/dir", "true"], 126, "/no/dir")],
)
def test_a_job_that_cannot_start(cluster, arguments, code, subject):
    done = cluster.covey("run", *arguments, check=False)
    assert done.returncode == code
    assert subject in only_line(done)


def test_every_field_of_a_job_has_a_keyword_and_a_flag():
    fields = {*SyncedJob.__struct_fields__, *Resources.__struct_fields__, "each_line"}
    set_by_the_client = {"sealed_env", "bundle", "parent"}
    assert set(JobOptions.__annotations__) == fields - {"command"} - set_by_the_client
    assert set(FLAGS) == set(JobOptions.__annotations__) - {"user", "resources", "roles", "lines"}
