from pathlib import Path

import pytest

from covey.provision import kinds, slurm, store
from covey.slurm.installing import install
from covey_schemas.errors import CoveyError, UsageError

FIXTURES = Path(__file__).parent / "fixtures"
SMALL = '[small]\ncpus = 4\nmax = 3\nstart = ["sh"]\n'


def test_the_fixture_loads_however_it_is_saved(tmp_path):
    clean = kinds.load(FIXTURES / "kinds.toml")
    assert (clean["small"].max, clean["a100"].life_seconds) == (3, 14400)
    text = (FIXTURES / "kinds.toml").read_text()
    (tmp_path / "k.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert kinds.load(tmp_path / "k.toml") == clean


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "has no kind of node"),
        ("cpus = 4", "cpus: expected a kind's table"),
        (SMALL.replace("max = 3", ""), "small: missing the field `max`"),
        (SMALL.replace("cpus", "cpu"), "Did you mean `cpus`?"),
        (SMALL.replace("small", '"a b"'), "a kind's name has 1 to 50"),
        (SMALL + "slurm = []", "give either `start`"),
        (SMALL + 'idle = "soon"', "idle: 'soon' is not a duration"),
        (SMALL + 'gpu_model = "A100"', "Add gpus"),
        (SMALL + 'token = "absent"', "token: there is no such file"),
        (SMALL.replace('start = ["sh"]', 'slurm = ["--time=4h"]'), "--time: this is no time"),
        ("version = 2\n" + SMALL, "Upgrade covey"),
    ],
)
def test_a_wrong_file_names_its_fault(tmp_path, text, said):
    (path := tmp_path / "k.toml").write_text(text)
    with pytest.raises(UsageError) as caught:
        kinds.load(path)
    assert said in str(caught.value) and str(path) in str(caught.value)


@pytest.mark.parametrize("flags", [["--time=90"], ["--time", "1:30:00"], ["-t90"], ["-t", "90"]])
def test_slurms_time_is_read_in_every_spelling(flags):
    assert kinds.Kind(cpus=1, max=1, slurm=["--time-min=5", *flags]).life_seconds == 5400


def test_a_kinds_own_flags_replace_those_of_its_size():
    def flags(*given):
        kind = kinds.Kind(cpus=1.5, memory="2G", gpus=2, max=1, slurm=list(given))
        return set(slurm.flags("n", kind, Path("log")))

    assert flags() >= {"--cpus-per-task=2", "--mem=2048M", "--gres=gpu:2"}
    assert not flags("--gpus=a100:2", "--mem-per-cpu=1G") & {"--mem=2048M", "--gres=gpu:2"}


def test_coveys_own_sbatch_is_refused(tmp_path, monkeypatch):
    install(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="is covey's own"):
        slurm.check_installed()


def test_the_stored_state_loads_and_a_later_one_is_refused(tmp_path):
    stored = store.read(FIXTURES / "state-1.json")
    assert stored.nodes["a100-od-3d4e5f"] == store.Entry("a100", "slurm")
    for text, said in (('{"version": 2}', "Upgrade covey"), ('{"vers', "is damaged")):
        (tmp_path / "state.json").write_text(text)
        with pytest.raises(CoveyError, match=said):
            store.read(tmp_path / "state.json")
