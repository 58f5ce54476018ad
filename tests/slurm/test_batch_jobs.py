import json
import signal
import sys

from covey.slurm import signals
from tests.harness import wait_for

LISTEN = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, heard := {signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM})
print("ready", flush=True)
for _ in range(int(sys.argv[1])):
    print("task", os.environ["SLURM_PROCID"], signal.sigwait(heard).name, flush=True)
"""


def test_a_batch_job_is_an_ordinary_one_whose_script_is_a_private_copy(lab):
    (script := lab.folder / "train.sh").write_text(
        "#!/bin/bash\n#SBATCH -N2 -p gpu --gres=gpu:2 --mem=1G -J lost\n#SBATCH -t 5\n"
        'echo s3cret "$1" $SLURM_JOB_NAME $SLURM_NNODES $CUDA_VISIBLE_DEVICES '
        "${SLURM_NTASKS-none}\n"
        "hello; srun bash -c hello; exit 3\n"
    )
    function = {"BASH_FUNC_hello%%": "() { echo hello; }"}
    done = lab.run(
        "sbatch", "--hold", "--job-n", "won", "-o", "%x/%j.log", "train.sh", "a b", env=function
    )
    job = lab.client.job(done.stdout.removeprefix("Submitted batch job ").strip())
    script.unlink()
    job.release()
    view = job.wait(60)
    assert (view.exit_code, view.name, sorted(view.nodes), view.gpus) == (
        3,
        "won",
        ["gpu1", "gpu2"],
        4,
    )
    assert (view.spec["time_limit"], view.resources["memory"]) == (300, 1024)
    assert lab.read(f"won/{job.id}.log") == "s3cret a b won 2 0,1 none\n" + "hello\n" * 3
    assert f"won/{job.id}.log" in lab.cluster.covey("logs", job.id).stdout
    assert "s3cret" not in lab.cluster.covey("events").stdout + repr(view)


def test_steps_have_slurms_variables_labels_and_exit_codes(lab):
    shown = "$SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_STEP_ID $CUDA_VISIBLE_DEVICES"
    lines = lab.output(
        f"srun -l sh -c 'echo {shown} $OMP_NUM_THREADS; exit $SLURM_PROCID' 2>err | sort\n"
        "echo ${PIPESTATUS[0]} $SLURM_TASKS_PER_NODE\n"
        "printf 'one\\n' | srun -n2 -o 'in-%t-%s' cat; cat in-*-1\n"
        "job=$SLURM_JOB_ID; unset ${!SLURM*}; SLURM_JOB_ID=$job srun printenv SLURM_NTASKS\n"
        "SLURM_JOB_ID=$job srun -K sh -c '[ $SLURM_PROCID = 0 ] && exit 9; sleep 600' 2>/dev/null\n"
        "[ $? != 0 ]",
        *("-N2", "--ntasks-per-node=2", "-c2", "--gpus-per-task=1"),
    )
    tasks = [f"{n}: {n} {n % 2} {n // 2} 0 {n % 2} 2" for n in range(4)]
    assert lines == [*tasks, "3 2(x2)", "one", "one", "2", "2"]
    assert "task 3: Exited with exit code 3" in lab.read("err")


def test_steps_run_side_by_side_on_their_own_gpus_and_wait_for_room(lab):
    step = "echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES >>seen; until [ -e go ]; do sleep .1; done"
    body = f"for _ in 1 2 3 4 5; do srun -n1 -G1 --exclusive sh -c '{step}' & done; wait"
    job = lab.sbatch(body, "-N2", "-n8", "--gpus-per-node=2")
    wait_for(lambda: "temporarily disabled" in lab.read(f"slurm-{job.id}.out"))
    wait_for(lambda: len(set(lab.read("seen").splitlines())) == 4)
    assert len(lab.read("seen").splitlines()) == 4
    (lab.folder / "go").touch()
    assert (job.wait(60).state, len(lab.read("seen").splitlines())) == ("succeeded", 5)


def test_an_arrays_tasks_have_ids_of_their_own_and_wait_gives_the_highest_code(lab):
    names = "JOB_ID", "ARRAY_JOB_ID", "ARRAY_TASK_MIN", "ARRAY_TASK_COUNT"
    shown = " ".join(f"$SLURM_{name}" for name in names)
    line = f"srun sh -c 'echo {shown}'; exit $SLURM_ARRAY_TASK_ID"
    done = lab.run(
        "sbatch", "--parsable", "-W", "-a", "2-6:2%2", "-N2", "--wrap", line, check=False
    )
    job = int(done.stdout)
    assert done.returncode == 6
    for place, task in enumerate((2, 4, 6), 1):
        assert lab.read(f"slurm-{job}_{task}.out") == f"{job + place} {job} 2 3\n" * 2
    assert lab.sbatch("true").id == str(job + 4)
    assert all(one.started < one.ended for one in lab.client.job(job).tasks())


def test_signals_reach_the_steps_or_the_shell_and_a_cancel_reaches_both(lab):
    (lab.folder / "listen.py").write_text(LISTEN)
    body = "trap 'echo shell USR1' USR1; trap 'echo shell TERM' TERM\n"
    body += f"srun {sys.executable} listen.py 3 & until wait; do :; done"
    job = lab.sbatch(body, "-N2", "-o", "out")
    wait_for(lambda: lab.read("out").count("ready") == 2)
    for number, to_shell, line in (
        (signal.SIGUSR1, True, "shell USR1"),
        (signal.SIGUSR2, False, "task 1 SIGUSR2"),
        (signal.SIGTERM, False, "task 1 SIGTERM"),
    ):
        job.signal(signals.carrier(number, to_shell))
        wait_for(lambda line=line: line in lab.read("out"))
    wait_for(lambda: "task 0 SIGTERM" in lab.read("out"))
    assert "shell TERM" not in lab.read("out") and "SIGUSR1" not in lab.read("out")
    job.cancel()
    job.wait(60)
    out = lab.read("out")
    assert (out.count("SIGTERM"), out.count("shell TERM"), out.count("CANCELLED AT")) == (4, 1, 1)


def test_a_job_is_warned_requeues_itself_and_then_meets_its_limit(lab):
    body = 'echo start ${SLURM_RESTART_COUNT-0}\n[ "$SLURM_RESTART_COUNT" ] && exec sleep 600\n'
    body = "trap '' USR1\n" + body + "trap 'covey requeue' USR1; sleep 600 & wait; wait"
    job = lab.sbatch(body, "-t", "0:08", "--signal=B:USR1@6", "--open-mode=append", "-o", "out")
    view = job.wait(60)
    assert (view.attempt, view.reason.code) == (2, "time_limit")
    starts = [line for line in lab.read("out").splitlines() if line.startswith("start")]
    assert starts == ["start 0", "start 1"] and "DUE TO TIME LIMIT" in lab.read("out")


def test_export_and_dependencies(lab):
    held = lab.sbatch("exit 1", "-H", "-J", "one")
    single = lab.sbatch("true", "-d", "singleton", "-J", "one")
    rescue = lab.sbatch(
        "echo ${A-no} $B $C",
        f"-dafternotok:{held.id}",
        "--export=B,C=3",
        "-oout",
        env={"A": "1", "B": "2"},
    )
    assert (single.view().phase, rescue.view().phase) == ("blocked", "blocked")
    held.release()
    assert (rescue.wait(60).state, single.wait(60).state) == ("succeeded", "succeeded")
    assert lab.read("out") == "no 2 3\n"


def test_a_lone_srun_and_salloc_hold_nodes_only_while_they_run(lab):
    done = lab.run(
        "srun", "-n3", "-N2", "-pgpu", "sh", "-c", "cat; exit 4", input="x\n", check=False
    )
    assert (done.returncode, done.stdout) == (4, "x\n" * 3)
    assert lab.client.jobs(limit=1)[0].exit_code == 4
    done = lab.run("salloc", "-N2", "sh", "-c", "srun printenv COVEY_NODE")
    view = lab.client.jobs(limit=1)[0]
    assert (view.state, sorted(done.stdout.split())) == ("succeeded", sorted(view.nodes))
    assert f"Granted job allocation {view.job}" in done.stderr

    (lab.folder / "listen.py").write_text(LISTEN)
    with lab.popen("srun", sys.executable, "listen.py", 2) as srun:
        assert srun.stdout.readline() == "ready\n"
        (job := lab.client.job(lab.client.jobs(limit=1)[0].job)).signal("USR1")
        assert srun.stdout.readline() == "task 0 SIGUSR1\n"
        srun.kill()
    assert job.wait(60).state == "cancelled"


def test_refusals_have_slurms_exit_codes_and_queue_nothing(lab):
    before = lab.client.jobs(limit=1)
    lab.client.set_quota(group="vision", members=["someone-else"])
    for option, code, message in (
        ("--bogus", 255, "unrecognized option '--bogus'"),
        ("--gres=gpu:3", 1, "Requested node configuration is not available"),
        ("--account=vision", 1, "is not in that group"),
        ("--dependency=afterok:99999", 1, "job dependency problem"),
        ("--test-only", 0, "1 node with 1 CPU. Nothing was queued"),
    ):
        done = lab.run("sbatch", option, "--wrap=true", check=False)
        assert (done.returncode, done.stdout) == (code, "") and message in done.stderr
    lab.client.clear_quota(group="vision")
    assert [view.job for view in lab.client.jobs(limit=1)] == [view.job for view in before]


def test_covey_runs_them_uninstalled_names_sbatch_and_hides_no_real_slurm(lab):
    (script := lab.folder / "a.sh").write_text("#!/bin/sh\n#SBATCH -n2\nsrun echo hi\n")
    lab.cluster.covey("slurm", "sbatch", "-W", "-o", "out", script, cwd=lab.folder)
    assert lab.read("out") == "hi\n" * 2
    done = lab.cluster.covey("submit", "--hold", "--", "bash", script)
    assert "#SBATCH lines" in done.stderr and "covey slurm sbatch" in done.stderr
    assert (
        json.loads(lab.cluster.covey("show", done.stdout.strip(), "--json").stdout)["replicas"] == 1
    )

    (real := lab.folder / "srun").write_text("real")
    done = lab.cluster.covey("slurm", "install", lab.folder, check=False)
    assert (done.returncode, real.read_text(), lab.read("sbatch")) == (2, "real", "")
    lab.cluster.covey("slurm", "install", lab.bin)


def test_a_login_shell_finds_srun_whose_step_takes_the_scripts_settings(lab):
    (lab.folder / ".bash_profile").write_text("PATH=/nowhere\n")
    (lab.folder / "login.sh").write_text(
        "#!/bin/bash -l\n#SBATCH -c4 --gres=gpu:2 -o out\n"
        "umask 027; ulimit -Ss hard; echo $1 $(ulimit -s); export SRUN_CPUS_PER_TASK=3\n"
        "SLURM_LABELIO=1 srun -G1 /bin/sh -c "
        "'echo $(umask) $(ulimit -s) $OMP_NUM_THREADS $SLURM_STEP_GPUS'\n"
    )
    lab.run("sbatch", "-W", "login.sh", "stack", env={"HOME": str(lab.folder)})
    *_, own, step = lab.read("out").splitlines()
    assert own.startswith("stack ") and step == f"0: 0027 {own.split()[1]} 3 0"


def test_a_whole_node_without_gpus_can_be_had(lab):
    assert lab.output("echo $SLURM_CPUS_ON_NODE", "--exclusive") == ["2"]


def test_a_job_that_cannot_start_says_why(lab):
    done = lab.run("sbatch", "-W", "-o", "out", input="#!/bin/nope\n", check=False)
    assert done.returncode and "bad interpreter(/bin/nope): No such file" in lab.read("out")
    done = lab.run("sbatch", "--test-only", "-D", "nope", "--wrap", "true")
    assert "--chdir=nope: there is no such folder here" in done.stderr


def test_the_reported_nodes_begin_with_the_batch_node(lab):
    listed = "scontrol show hostnames $(squeue -h -j $SLURM_JOB_ID -o %N)"
    lines = lab.output(f"echo $COVEY_NODES; {listed}", "-w", "gpu1,gpu2")
    assert lines[0].split(",") == lines[1:]
