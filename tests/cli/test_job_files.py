from pathlib import Path

import pytest

from covey import UsageError
from covey.job_file import load_job

SAMPLE = Path(__file__).parent / "data" / "job.toml"


def load(tmp_path, content, command=None, **options):
    path = tmp_path / "job.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_job(path, command, options)


def test_a_job_file_runs_and_options_override_it(cluster):
    done = cluster.covey("run", "-f", SAMPLE, "-n", "3", "--env", "GREETING=hi")
    assert sorted(done.stdout.splitlines()) == [f"[{n}] hi 4 from {n}" for n in range(3)]


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_line_ends_and_a_byte_order_mark_change_nothing(tmp_path, start, newline):
    spec = load(tmp_path, start + SAMPLE.read_bytes().replace(b"\n", newline))
    assert spec == load_job(SAMPLE, None, {})
    assert (spec.name, spec.replicas, spec.resources.memory) == ("café", 2, "512 MiB")


def test_options_replace_fields_and_add_to_tables():
    spec = load_job(SAMPLE, ["true"], {"cpus": 2, "labels": {"run": "7"}, "retries": 0})
    assert (spec.command, spec.retries) == (["true"], 0)
    assert (spec.resources.cpus, spec.resources.memory) == (2, "512 MiB")
    assert spec.labels == {"team": "vision", "run": "7"}


def test_a_command_in_one_string_is_a_line_of_shell(tmp_path):
    spec = load(tmp_path, 'command = """\r\ncd a\r\nmake | tee log"""\r\n')
    assert spec.command == ["sh", "-c", "cd a\nmake | tee log"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (
            'command = "a"\nreplica = 2',
            "job.toml: unknown field `replica`. Did you mean `replicas`",
        ),
        ('command = "a"\ngpus = 2', "belongs under `resources`"),
        ('command = "a"\n[resources]\nmemroy = 2', "Did you mean `memory`"),
        ('command = "a"\nresources = 3', "resources: expected `object`"),
        ('command = "a"\nversion = 2', "version 2, and this covey reads up to 1"),
        ('command = "a"\nversion = "one"', "Write version = 1"),
        ("replicas = 2", "command: the program's name is missing"),
        ("command = python", "not valid TOML.*line 1"),
        ('command = "a"'.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        load(tmp_path, content)


def test_the_file_is_not_blamed_for_an_option():
    with pytest.raises(UsageError, match=r"^resources: memory"):
        load_job(SAMPLE, None, {"memory": "lots"})
