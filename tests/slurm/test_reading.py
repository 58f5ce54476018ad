"""Scripts and options, as plain functions."""

from datetime import UTC, datetime
from random import Random
from types import SimpleNamespace

import pytest

from covey.client.beside import Piece
from covey.slurm import notation
from covey.slurm.launching import script_copy, streams, table, variables
from covey.slurm.launching.bookings import Held
from covey.slurm.launching.fitting import fit, remarks_on_excluded
from covey.slurm.launching.needs import read_needs
from covey.slurm.launching.script import read_script
from covey.slurm.launching.steps import Host, read_step
from covey.slurm.options import Given, Value
from covey_schemas.errors import UsageError
from covey_schemas.nodes import Device, NodeView

CLEAN = b"#!/bin/bash\n#SBATCH -N2 --time 5 # why\n\n# a note\n#SBATCH --job='a b' -c 4\necho hi\n"


def given(line, options=table.SBATCH):
    return Given(options.parse(line.split())[0])


def node(name, cpus, gpus=0, model="NVIDIA A100-SXM4", **labels):
    devices = [Device("gpu", str(number), model) for number in range(gpus)]
    return NodeView(
        name, "ready", cpus, cpus * 1024, "10.0.0.9", datetime.now(UTC), **labels, devices=devices
    )


NODES = [
    node("c1", 8),
    node("c2", 8, rack="west"),
    node("a1", 16, 4, runtime="gpu"),
    node("a2", 16, 4, runtime="gpu"),
    node("v1", 16, 2, "Tesla V100", runtime="gpu"),
]


def fitted(line):
    return fit(options := given(line), read_needs(options), NODES)


@pytest.mark.parametrize(
    "content", [CLEAN, CLEAN.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + CLEAN], ids=repr
)
def test_a_script_reads_the_same_however_it_was_saved(content):
    script = read_script(content, "a.sh")
    assert (script.content, script.remarks) == (CLEAN, [])
    assert script.directives == [
        ("nodes", "2", "a.sh, line 2"),
        ("time", "5", "a.sh, line 2"),
        ("job-name", "a b", "a.sh, line 5"),
        ("cpus-per-task", "4", "a.sh, line 5"),
    ]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\n" + CLEAN, "line 1: .* very first line"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (CLEAN.replace(b"\n", b"\r"), "carriage returns"),
        (b" \n", "is empty"),
        (b"#!/bin/sh\n#SBATCH \xe2\x80\x93time=1", r"line 2: '\\u2013time=1' is no option"),
        (b"#!/bin/sh\n#SBATCH --time = 1", "line 2: '1' is no option"),
        (b"#!/bin/sh\n#SBATCH -J 'a", "line 2: no closing quotation"),
        (b"#!/bin/sh\n\n#SBATCH --Nodes=1", "line 3: unrecognized option '--Nodes'.*--nodes"),
        (b"#!/bin/sh\n#SBATCH --gpu=1", "line 2: option '--gpu' is ambiguous"),
        (b"#!/bin/sh\n#SBATCH --mem", "line 2: option '--mem' needs a value"),
        (b"#!/bin/sh\n#SBATCH hetjob", "line 2: hetjob"),
    ],
)
def test_a_bad_script_is_refused_with_its_cause(content, complaint):
    with pytest.raises(UsageError, match=complaint):
        read_script(content, "a.sh")


@pytest.mark.parametrize("lines", [b"true\n#SBATCH -N2", b"\n #SBATCH -N2", b"\n#sbatch -N2"])
def test_a_directive_that_slurm_would_skip_is_named(lines):
    script = read_script(b"#!/bin/sh\n" + lines, "a.sh")
    assert not script.directives and "line 3 is only a comment" in script.remarks[0]


def test_every_refused_option_is_named_with_its_line_and_harmless_ones_get_a_remark():
    content = b"#!/bin/sh\n#SBATCH --licenses=x --mail-type=END\n#SBATCH --begin=16:00\n"
    values = read_script(content, "a.sh").directives
    with pytest.raises(UsageError, match=r"line 2: --licenses=x: .*\na.sh, line 3: --begin=16:00"):
        table.judge(Given(values))
    assert table.judge(Given(values[1:2])) == [
        "a.sh, line 2: --mail-type=END is ignored: covey sends no mail."
    ]


def test_each_option_with_a_verdict_is_one_that_a_command_takes():
    taken = {name for one in (table.SBATCH, table.SRUN, table.SALLOC) for name in one.names}
    assert table.HARMLESS.keys() | table.REFUSED.keys() <= taken


def test_a_long_script_travels_in_several_variables():
    content = Random(1).randbytes(200_000)
    packed = script_copy.pack(content) | {"OTHER": "x"}
    assert (len(packed), script_copy.unpack(packed), packed) == (4, content, {"OTHER": "x"})


@pytest.mark.parametrize(
    ("reader", "text", "value"),
    [
        *(
            (notation.read_time, text, seconds)
            for text, seconds in {
                "90": 5400,
                "2:30": 150,
                "100:00:00": 360_000,
                "1-2": 93_600,
                "1-2:03": 93_780,
                "1-00:00:05": 86_405,
                "0": None,
                "UNLIMITED": None,
            }.items()
        ),
        *(
            (notation.read_size, text, size)
            for text, size in {
                "954": 954,
                "4GB": 4096,
                "4g": 4096,
                "1T": 1 << 20,
                "1500K": 2,
            }.items()
        ),
        (
            notation.expand_hosts,
            "n[08-10,3]-ib,x y",
            ["n08-ib", "n09-ib", "n10-ib", "n3-ib", "x", "y"],
        ),
        (notation.write_counts, [2, 2, 2, 1], "2(x3),1"),
    ],
)
def test_slurms_notation(reader, text, value):
    assert reader(text) == value


def test_output_patterns():
    values = notation.path_values({"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "%j"})
    assert notation.fill_path("%x/%3j_%A_%t.%%j%q", values) == "%j/007_7_0.%j%q"
    assert notation.fill_path("\\%j", values) == "%j"


@pytest.mark.parametrize(
    ("line", "share"),
    [
        ("", ([1], 1, None, 0)),
        ("-N2 --ntasks-per-node=4 --gres=gpu:4 -c2 --mem=4G", ([4, 4], 8, 4096, 4)),
        ("-n3 -N2 --mem-per-cpu=100", ([2, 1], 2, 200, 0)),
        ("-n5 --tasks-per-node 4", ([4, 1], 4, None, 0)),
        ("-n24", ([12, 12], 12, None, 0)),
        ("-n8 -O", ([8], 1, None, 0)),
        ("--gpus=8 --cpus-per-gpu=3 --mem-per-gpu=1G", ([1, 1], 12, 4096, 4)),
        ("-n2 --gpus-per-task=a100:2", ([2], 2, None, 4)),
        ("-G4 --ntasks-per-gpu=2", ([8], 8, None, 4)),
        ("-N4 -n2", ([1, 1], 1, None, 0)),
        ("-N2-4", ([1, 1], 1, None, 0)),
        ("--exclusive", ([1], 8, None, 0)),
        ("--exclusive -N2 --gres=gpu --mem=0", ([1, 1], 16, 16384, 4)),
        ("--gpus-per-node=2 --gpus=4", ([1, 1], 1, None, 2)),
        ("--gpus-per-node=2 --gpus=4 --ntasks-per-node=2", ([2, 2], 2, None, 2)),
        ("--gpus-per-task=1 --gres=gpu:2 -n4", ([2, 2], 2, None, 2)),
        ("--ntasks-per-gpu=2", ([2], 2, None, 1)),
        ("--ntasks-per-node=2", ([2], 2, None, 0)),
    ],
)
def test_gpus_and_memory_count_by_node(line, share):
    assert fitted(line).share == share


def test_a_higher_level_overrides_another_kind_of_memory_and_the_same_level_may_not():
    lines = [Value("mem", "1G", "a.sh, line 2"), Value("mem-per-gpu", "1G", "a.sh, line 3")]
    assert read_needs(Given([*lines, Value("mem-per-cpu", "10")])).share(1) == ([1], 1, 10, 0)
    with pytest.raises(UsageError, match=r"line 3: .* --mem are mutually exclusive"):
        read_needs(Given(lines))


def test_an_excluded_node_that_does_not_exist_is_named():
    assert remarks_on_excluded(given("-x a1"), NODES) == []
    assert remarks_on_excluded(given("-x a1,a11"), NODES) == [
        "--exclude=a1,a11: there is no node a11. `sinfo` lists them."
    ]


@pytest.mark.parametrize(
    ("line", "runtime", "nodes"),
    [
        ("-p gpu -G1", "gpu", []),
        ("-p all", None, []),
        ("-p gpu,absent", None, ["a1", "a2", "v1"]),
        ("-w a[1-2]", None, ["a1", "a2"]),
        ("-p gpu -x a[1-2],absent", "gpu", ["v1"]),
        ("-C V100|west", None, ["c2", "v1"]),
        ("-C gpu&a100", None, ["a1", "a2"]),
        ("--exclusive", None, ["c1", "c2"]),
    ],
)
def test_partitions_and_features_choose_the_nodes(line, runtime, nodes):
    assert fitted(line)[1:] == (runtime, nodes)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("-p long", "invalid partition .* all, default, gpu"),
        ("-C h100", "--constraint=h100: no node has these features"),
        ("-C [a|b]", "no brackets"),
        ("-w absent", "there is no node absent"),
        ("-w a1 -N2", "takes only those that are named"),
        ("-N6", "it needs 6 nodes, and may use 5"),
        ("--gres=gpu:v100:4", "4 v100 GPUs, and 0 of 5 .* 2 such GPUs"),
        ("-N3 --exclusive", "no 3 are alike"),
        ("-N1 -n4 --ntasks-per-node=2", "hold fewer"),
        ("--gpus-per-task=1 --gres=gpu:2 -n4 -N1", "--gres=gpu:2: on 1 node, .* need 4 GPUs"),
        ("--gpus-per-node=2 --gpus=4 -N1", "--gpus-per-node=2: on 1 node, .* need 4 GPUs"),
        ("--mem=1G --mem-per-cpu=10", "mutually exclusive"),
        ("--gres=gpu:1,tmp:10G", "tmp:10G is a size"),
        ("--gres=shard:1", r"on one is 16 CPUs, [^,]* and 0 shard\.$"),
        ("--mem=lots", "--mem=lots: this is no size"),
        ("-n0", "--ntasks=0: it must be at least 1"),
    ],
)
def test_what_no_node_can_meet_is_refused(line, complaint):
    with pytest.raises(UsageError, match=complaint):
        fitted(line)


HOSTS = [Host("a", "10.0.0.1", 4, 2), Host("b", "10.0.0.2", 4, 2)]
FOUR = {"SLURM_NTASKS": "4", "SLURM_NTASKS_PER_NODE": "2"}


def laid_out(line, env=FOUR, held=()):
    layout = read_step(given(line, table.SRUN), env, HOSTS).lay_out(HOSTS, list(held))
    return layout and [(task.host, task.gpus) for task in layout.tasks]


@pytest.mark.parametrize(
    ("line", "env", "hosts"),
    [
        ("", FOUR, [0, 0, 1, 1]),
        ("", {}, [0, 1]),
        ("-n3", {}, [0, 0, 1]),
        ("-N1", FOUR, [0, 0]),
        ("--ntasks-per-node=1", FOUR, [0, 1]),
        ("-n1 -w 10.0.0.2", FOUR, [1]),
        ("-N1 -n1 -r1", FOUR, [1]),
        ("-n2 -x a", FOUR, [1, 1]),
        ("-m cyclic", FOUR, [0, 1, 0, 1]),
        ("-n8", {"SLURM_CPUS_PER_TASK": "4"}, [0] * 4 + [1] * 4),
        ("-N1 -n5 -O", {}, [0] * 5),
    ],
)
def test_a_step_takes_the_jobs_counts_unless_it_has_its_own(line, env, hosts):
    assert laid_out(line, env) == [(host, None) for host in hosts]


def test_tasks_see_all_of_their_steps_gpus_unless_each_has_its_own():
    each = [(0, [0]), (0, [1]), (1, [0]), (1, [1])]
    assert laid_out("", FOUR | {"SLURM_GPUS_PER_TASK": "1"}) == each
    assert laid_out("--gpu-bind=single:1") == each
    assert laid_out("-N1 --gpus-per-task=1 --gpu-bind=none") == [(0, [0, 1])] * 2
    assert laid_out("-n1 --gres=none") == [(0, [])]


def test_a_step_goes_around_the_others_or_waits():
    held = [Held(0, 1, [0]), Held(1, 4, [])]
    assert laid_out("-n1 -G1", held=held) == [(0, [1])]
    assert laid_out("-n1 -G2", held=held) is None
    assert laid_out("-n1 -G2 --overlap", held=held) == [(0, [0, 1])]
    for line, complaint in ("-n9", "More processors"), ("-n1 -G3", "3 GPUs"), ("-N3", "only 2"):
        with pytest.raises(UsageError, match=complaint):
            laid_out(line)


def test_a_jobs_hosts_are_distinct_and_lead_somewhere():
    names = variables.host_names(["localhost", "b_", "c_"], ["127.0.0.1"] * 3)
    assert names == ["localhost", "127.0.0.1", "127.0.0.2"]
    far = ["10.0.0.7", "10.0.0.8"]
    assert variables.host_names(["localhost", "b_"], far) == far


def test_a_name_that_means_loopback_here_is_kept_if_no_other_host_needs_its_address():
    assert variables.host_names(["localhost"], ["10.0.0.7"]) == ["localhost"]


def test_windows_line_ends_are_mended_after_a_first_line_without_one():
    assert read_script(b"#!/bin/sh\ncd /tmp\r\n", "a").content == b"#!/bin/sh\ncd /tmp\n"


@pytest.mark.parametrize(
    ("line", "env", "threads"),
    [
        ("", {}, 8),
        ("-n4", {}, 4),
        ("-n1", {"SLURM_NTASKS": "8"}, 2),
        ("", {"SLURM_CPUS_PER_TASK": "3"}, 3),
        ("-c1", {}, 1),
        ("-O -n99", {}, 1),
    ],
)
def test_tasks_without_a_count_of_cpus_share_the_jobs_as_threads(line, env, threads):
    hosts = [Host(name, name, 8, 0) for name in "ab"]
    assert read_step(given(line, table.SRUN), env, hosts).threads == threads


def test_a_task_gets_its_own_nodes_interface_unless_the_user_chose_one():
    chosen = "GLOO_SOCKET_IFNAME=eth0\tNCCL_SOCKET_IFNAME==eth0\tOMP_NUM_THREADS=8"
    env = {"GLOO_SOCKET_IFNAME": "eth0", "NCCL_SOCKET_IFNAME": "ib0", "OMP_NUM_THREADS": "8"}
    assert variables.for_tasks(env | {"COVEY_DEFAULTS": chosen}, 2) == {
        "NCCL_SOCKET_IFNAME": "ib0",
        "OMP_NUM_THREADS": "2",
        "COVEY_DEFAULTS": "OMP_NUM_THREADS=2",
    }


def test_mpi_keeps_its_shared_memory_between_machines_and_the_users_settings():
    settings = variables.for_mpi({"HYDRA_ENV": "all"}, ["10.0.0.1", "10.0.0.2"])
    assert not {"HYDRA_ENV", "OMPI_MCA_btl", "OMPI_MCA_btl_tcp_if_include"} & settings.keys()


async def test_only_the_first_task_writes_to_the_terminal(capfd):
    async def output():
        for task in range(2):
            yield Piece(task, "stdout", b"task %d\n" % task)

    outputs = streams.Outputs(given("--pty", table.SRUN), [{"SLURM_JOB_ID": "1"}] * 2)
    await outputs.carry(SimpleNamespace(output=output))
    assert capfd.readouterr().out == "task 0\n"
