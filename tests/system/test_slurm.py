"""The same scripts on a real Slurm and on covey must print the same.

What they leave out on purpose is under "Differences" in docs/slurm.md.
"""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.slurm import lab as covey_lab
from tests.system import slurm

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]

PRELUDE = r"""
show() { echo "\$ $*"; "$@"; echo "exit $?"; }
submit() { sbatch --parsable "$@"; }
await() { SECONDS=0; until eval "$1"; do ((SECONDS < 90)) || exit; sleep .3; done; }
state() { await "sacct -nXP -o state -j $1 | grep -q ^$2"; }
listed() { squeue -h -j $1 | grep -q . || sacct -nP -o state -j $1 | grep -q 'RUN\|PEND'; }
gone() { await "! listed $1"; }
account() { sacct -nP -o "${2:-JobID,State,ExitCode}" -j $1 | grep -v '^[0-9_]*\.[0-9]'; }
script() { { echo '#!/bin/bash'; cat; } >$1; }
"""

JOB_VARIABLES = """JOB_ID JOBID JOB_NAME JOB_USER JOB_UID JOB_GID JOB_ACCOUNT JOB_PARTITION
SUBMIT_DIR NNODES JOB_NUM_NODES NTASKS NPROCS NTASKS_PER_NODE TASKS_PER_NODE JOB_CPUS_PER_NODE
CPUS_ON_NODE CPUS_PER_TASK MEM_PER_NODE MEM_PER_CPU GPUS GPUS_PER_NODE GPUS_PER_TASK GPUS_ON_NODE
JOB_GPUS PROCID LOCALID NODEID GTIDS RESTART_COUNT STEP_ID STEPID STEP_NUM_NODES STEP_NUM_TASKS
STEP_TASKS_PER_NODE STEP_GPUS ARRAY_JOB_ID ARRAY_TASK_ID CLUSTER_NAME"""
PRELUDE += f"""
script variables <<'END'
for name in {" ".join(f"SLURM_{name}" for name in JOB_VARIABLES.split())} CUDA_VISIBLE_DEVICES; do
    echo "$name=${{!name:-unset}}"
done
echo "hosts $(scontrol show hostnames | wc -l)"
END
"""


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """Their job ids have five digits, so that columns line up."""
    with (
        slurm.started(tmp_path_factory.mktemp("real")) as real,
        covey_lab.started(folder := tmp_path_factory.mktemp("covey")) as (cluster, client),
    ):
        client.set_quota(group="vision", members=["root"])
        numbers = f"2-{slurm.FIRST_JOB - 1}"
        client.submit("true", array=numbers, task_ids=True, hold=True).cancel()
        yield real, covey_lab.Lab(cluster, client, folder).env


@pytest.fixture
def same(both, tmp_path):
    """Runs a script on both, and returns what it printed."""
    real, env = both

    def run(script, name):
        (folder := tmp_path / name).mkdir()
        prefix, own = (real.prefix(folder), real.env) if name == "slurm" else ([], env)
        done = subprocess.run(
            [*prefix, "bash", "-c", f"{PRELUDE}\ntrap 'scancel -u root' EXIT\n{script}\necho end"],
            cwd=folder,
            env=own,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=400,
        )
        (tmp_path / f"{name}.txt").write_text(text := comparable(done.stdout, folder))
        (tmp_path / f"{name}.err").write_text(done.stderr)
        assert text.endswith("end\n"), f"{name}:\n{text}\n{done.stderr}"
        return text

    def compare(script):
        with ThreadPoolExecutor() as pool:
            slurms, coveys = pool.map(run, [script] * 2, ["slurm", "covey"])
        assert coveys.splitlines() == slurms.splitlines()
        return slurms

    return compare


def comparable(text, folder):
    """Ids are numbered as they appear. Moments, and who cancelled a job, are blanked."""
    ids = {}
    text = re.sub(r"(?<!\d)7\d{4}(?!\d)", lambda m: f"#{ids.setdefault(m[0], len(ids)):04}", text)
    text = re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", "YYYY-MM-DDTHH:MM:SS", text)
    text = re.sub(r"(?m)^\w{3} \w{3} \d\d \d\d:\d\d:\d\d \d{4}$", "DATE", text)
    return text.replace(str(folder), "FOLDER").replace("CANCELLED by 0", "CANCELLED")


@pytest.mark.parametrize(
    "options",
    [
        "--mem=1G",
        "-N2 --ntasks-per-node=2 -c2 --gres=gpu:2 --mem=2G",
        "-n2 -N1 --gpus-per-task=1 --mem-per-cpu=1G",
        "-N2 --gpus=2 --mem=1G",
        "-N1 --exclusive --gpus-per-node=2 --mem=1G",
    ],
)
def test_the_variables_of_a_script_and_of_its_tasks(same, options):
    printed = same(f"""
        script job <<<'bash variables; srun -l bash variables | sort -s -n'
        show sbatch -W -p gpu -A vision -o out {options} job; cat out
    """)
    assert "\nSLURM_JOB_NAME=job\n" in printed and "0: SLURM_STEP_ID=0\n" in printed


def test_directives_arguments_and_files(same):
    printed = same(r"""
script job <<'END'
#SBATCH -J lost --err=%x-%j.err
#SBATCH --output "two words-%u-%4t.out"   # a remark
#SBATCH --tasks-per-node=2
echo "$# $1 $SLURM_JOB_NAME $SLURM_NTASKS ${A-no} $B"; echo oops >&2; exit 3
#SBATCH --nodes=9
END
        A=1 show sbatch -W --job-n=won --export=B=2 job 'a b' c; tail two* won-*
        echo '#!/bin/sh
        echo from stdin' | show sbatch -W --parsable -o log
        show sbatch -W -o log --open-mode=append --wrap 'echo $SLURM_JOB_NAME; pwd'; cat log
        mkdir sub; show sbatch -WQ -D sub --wrap pwd; tail -v sub/*
        show sbatch -W --wrap 'kill -9 $$'
    """)
    assert "2 a b won 2 no 2\n" in printed and "exit 3\n" in printed


def test_arrays(same):
    printed = same(r"""
        script job <<<'env | grep ^SLURM_ARRAY | sort; exit $SLURM_ARRAY_TASK_ID'
        id=$(submit -W -a 0-4:2%2 job); echo "exit $?"; tail slurm-*
        state ${id}_0 COMPLETED; state ${id}_2 FAILED; state ${id}_4 FAILED; account $id | sort
        id=$(submit -a 0-9%1 -w small --wrap 'sleep 600'); state ${id}_0 RUNNING
        show scancel ${id}_4 "${id}_[7-8]"
        await "squeue -h -j $id | grep -q JobArrayTaskLimit"
        show squeue -j $id -o '%i %F %K %t %R'; show squeue -hr -j $id -o '%i %T'
        show squeue -h -j ${id}_3 -o %i
        show squeue -h -j $(squeue -h -t R -j $id -o %A) -o %i
        show scancel -t PD $id; show squeue -h -j $id -o '%i %t'
        show scancel ${id}_0; gone $id; account ${id}_0
    """)
    assert "_4|FAILED|4:0\n" in printed
    assert "1-3,5-6,9%1 PD (JobArrayTaskLimit)" in printed


def test_srun_alone_and_salloc(same):
    printed = same(r"""
        show srun -n2 -N1 sh -c 'exit $((SLURM_PROCID * 3))'
        srun -l -N2 -p gpu --ntasks-per-node=2 sh -c 'echo $SLURM_NODEID $SLURM_LOCALID' | sort
        echo in | show srun -n2 cat
        echo in | show srun -n2 --input=0 cat
        show srun -n2 -o 'task-%t' printenv SLURM_PROCID; tail task-*
        show srun sh -c 'kill -9 $$'
        show srun /no/such/program
        show srun -p gpu -G1 printenv CUDA_VISIBLE_DEVICES SLURM_JOB_NAME
        show salloc -N2 sh -c 'srun printenv SLURM_NNODES; echo $SLURM_JOB_NAME; exit 5'
        srun -w small sh -c 'exit 2' 2>&1
    """)
    assert "3: 1 1\n" in printed and "exit 137\n" in printed


def test_steps(same):
    printed = same(r"""
script job <<'END'
srun -l sh -c 'echo $SLURM_NODEID; exit $SLURM_PROCID' 2>/dev/null | sort; echo "${PIPESTATUS[0]}"
srun -N1 -n1 printenv SLURM_STEP_ID SLURM_NTASKS SLURM_NNODES
srun -K sh -c '[ $SLURM_PROCID = 0 ] && exit 9; exec sleep 600' 2>/dev/null; echo "K $?"
srun -W1 sh -c '[ $SLURM_PROCID = 0 ] || exec sleep 600' 2>/dev/null; echo "W $?"
srun -n9 true 2>/dev/null; echo "too many $?"
step='echo $CUDA_VISIBLE_DEVICES >>seen; until [ $(wc -l <seen) = 4 ]; do sleep .1; done'
for _ in 1 2 3 4; do srun -N1 -n1 --gres=gpu:1 --exact sh -c "$step" & done; wait; sort seen
id=$SLURM_JOB_ID; unset ${!SLURM*}; SLURM_JOB_ID=$id srun -n1 -N1 printenv SLURM_NTASKS
END
        show sbatch -W -o out -N2 --ntasks-per-node=2 --gres=gpu:2 --mem-per-cpu=1G -t2 job; cat out
    """)
    assert "3: 1\n3\n" in printed and "0\n0\n1\n1\n" in printed


def test_signals_and_a_cancel(same):
    printed = same(r"""
script listen <<'END'
for name in USR1 USR2 HUP; do trap "echo $1 $name >>heard" $name; done
[ $1 = shell ] && srun bash listen task &
echo $1 ready >>heard; while :; do sleep .1; done
END
        id=$(submit -w small -o out listen shell); await 'grep -qs "task ready" heard'
        show scancel $id --signal USR1; await 'grep -q "task USR1" heard'
        show scancel -b -s USR2 $id; await 'grep -q "shell USR2" heard'
        sort heard
        show scancel $id; gone $id; account $id; grep -o '\*\*\* JOB.*' out
        show scancel $id; show scancel -s USR1 $id
        id=$(submit -J doomed --wrap 'sleep 600'); state $id RUNNING
        show scancel -n other; show squeue -h -j $id -o %T
        show scancel --signal=KILL -n doomed; gone $id; sacct -nXP -o state -j $id
    """)
    assert "shell USR2\nshell ready\ntask USR1\ntask ready\n" in printed


def test_a_job_requeues_itself_and_is_held_and_changed(same):
    printed = same(r"""
script job <<'END'
echo start $SLURM_JOB_ID ${SLURM_RESTART_COUNT-unset}; [ "$SLURM_RESTART_COUNT" ] && exit
trap : TERM; scontrol $1 $SLURM_JOB_ID; echo "$1 $?"; exit 9
END
        id=$(submit -o a --open-mode=append job requeue); state $id COMPLETED; grep -v slurmstepd a
        account $id
        id=$(submit -o b --no-requeue job requeue); gone $id; grep '^requeue' b; account $id
        id=$(submit -o c --open-mode=append job requeuehold); await 'grep -qs ^requeuehold c'
        await "squeue -h -j $id -o %t | grep -q PD"; show scontrol release $id
        state $id COMPLETED; grep -v slurmstepd c
        id=$(submit -H -t 10 --wrap true)
        show scontrol update JobId=$id TimeLimit=1:30:00 JobName=new
        show scontrol update job $id nonsense=1
        show scontrol requeue $id; show squeue -j $id -o '%j %l %L %r'
        show scontrol release $id; gone $id; show scontrol hold $id
    """)
    assert "requeue 0\nstart #0000 1\n" in printed and "requeue 1\n" in printed


def test_a_warning_and_the_time_limit(same):
    printed = same(r"""
        script job <<<'trap "echo warned" USR1; while :; do sleep 1; done'
        id=$(submit -W -w small -t 1 --signal=B:USR1@20 -o out job); echo "exit $?"
        gone $id; account $id JobID,State,ExitCode,Timelimit; grep -o 'warned\|\*\*\* JOB.*' out
    """)
    assert "|TIMEOUT|0:0|00:01:00\n" in printed and "DUE TO TIME LIMIT" in printed


def test_bad_options_and_unknown_jobs(same):
    printed = same(r"""
        for option in --bogus --n -Z --time=soon --mem=lots -pnone -N9 -c99 --gres=gpu:3 \
            --mem=1T -wnone -Cnone --signal=NONE@5 --open-mode=other
        do show sbatch $option --wrap true; done
        for option in -N0 -nx -c0 --array=5-1 --dependency=later:1
        do sbatch $option --wrap true || echo refused $option; done
        echo 'no first line' >plain; show sbatch plain; show sbatch missing; show sbatch
        show srun --bogus true; show srun; show srun -N9 true; show salloc --bogus
        for command in squeue sacct scancel scontrol sinfo sacctmgr; do show $command --bogus; done
        show squeue -j 99; show squeue -j 98,99
        show squeue -j x; show squeue -t x; show squeue -w x
        show sacct -j 99; show sacct -j x; show sacct -o x; show sacct -s x; show sacct -S x
        show sacct -nu root -o Account%256 '|' tail -1
        show scancel; show scancel 99; show scancel x; show scancel -s x 99; show scancel -s USR1 99
        show scontrol show job 99; show scontrol requeue 99; show scontrol x
    """)
    assert "$ sbatch --bogus --wrap true\nexit 255\n" in printed


def test_reports_on_jobs(same):
    printed = same(r"""
        export SBATCH_ACCOUNT=vision; script job <<<'exit $1'; script long <<<'sleep 600'
        a=$(submit -J a-long-name -p gpu -N2 --ntasks-per-node=2 -c2 --gres=gpu:1 --mem=1G -t 90 \
            --comment hi -e err-%j long x)
        b=$(submit -W -w small --mem=1500 job 3); c=$(submit -W -w small --mem=1G job 0)
        d=$(submit -H -t 2-0 --mem=1G job); e=$(submit -d afterok:$a --mem=1G job)
        state $a RUNNING; state $d PENDING; gone $b; gone $c
        await "squeue -h -j $e | grep -q Dependency"
        all=$a,$b,$c,$d,$e
        timeless() { sed -E 's/ [0-9]:[0-9]{2} / M:SS /'; }
        for options in '' -l '-h --me -t pd' '-p gpu' '-w gpu2' '-n job -A vision' '-S -i' \
            "-t all -j $all -S i"
        do show squeue $options | timeless; done
        show squeue --start -S i
        show squeue -t all -j $all -S i -o '%i|%a|%A|%b|%B|%c|%C|%D|%e|%E|%f|%g'
        show squeue -t all -j $all -S i -o '%j|%k|%l|%m|%n|%N|%o|%P'
        show squeue -t all -j $all -S i -o '%.7i %4j%.3T: %r %R %S %u %U %V %Z'
        show squeue -j $a -O 'JobID,name:.5,statecompact:4|,tres-alloc:60,gres,NumTasks'
        show sacct -j $a,$b,$c; show sacct -bX -j $a -j $b; show sacct -p -j $b.batch
        show sacct -X --job $b --format=jobid%-8,JOBNAME%2,nodel,stat,Start,ReqMem,User
        show sacct -P -j $a,$b,$c -o JobIDRaw,NodeList,NNodes,NCPUS,NTasks,AllocTRES,ReqTRES,ReqMem
        show sacct -P -j $a,$b,$c -o Submit,Start,End,Timelimit,TimelimitRaw,User,UID,WorkDir
        show sacct -nXP -j $d -o JobID,State,NodeList,AllocCPUS,AllocTRES,Start,Elapsed
        show sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State \
            --starttime now-1hour --endtime now --name a-long-name
        show sacct -nX -j $all -s f,cd -S now-1hour -E now -o jobid,state%20
        keys='JobId|JobName|UserId|Account|JobState|Reason|Dependency|Requeue|Restarts|BatchFlag'
        keys+='|ExitCode|TimeLimit|StartTime|EndTime|Partition|NodeList|BatchHost|NumNodes|NumCPUs'
        keys+='|NumTasks|CPUs/Task|TRES|MinMemoryNode|WorkDir|Comment|Std...?|TresPerNode'
        for id in $a $b $d; do scontrol -o show job $id | tr ' ' '\n' | grep -E "^($keys)="; done
        scontrol show job $a | grep Command=
    """)
    assert "a-long-n     root  R       M:SS      2 gpu[1-2]\n" in printed


def test_reports_on_nodes_and_accounts(same):
    printed = same(r"""
        await '[ -z "$(squeue -h)" ]'
        trap 'scontrol update nodename=small state=resume; scancel -u root' EXIT
        a=$(submit -w gpu1 -c4 --mem=2G --wrap 'sleep 600'); state $a RUNNING
        b=$(submit -w gpu2 --gres=gpu:1 --mem=1G --wrap 'sleep 600'); state $b RUNNING
        for options in '' -l -s -h '-t idle' '-n gpu1' '-o %P' '-o %P,%m --noconvert'
        do show sinfo -p all,gpu $options; done
        # Slurm's order of one node's partitions varies from run to run.
        for options in -N -Nl
        do show sinfo -p all $options; sinfo -hp all,gpu $options | sort; done
        show scontrol update NodeName=small State=DRAIN
        show scontrol update NodeName=small State=DRAIN 'Reason=bad fan'
        show sinfo -R -o '%E %t %N'; show sinfo -o '%c %m %G %D'; show sinfo -o '%N %C %F'
        show sinfo -p all -o '%a|%A|%c|%C|%D|%E|%f|%G|%l|%m|%N|%R|%t|%T|%z'
        show sinfo -Np gpu -O 'NodeList:8,Gres,GresUsed:30,AllocMem,CPUsState,StateLong'
        keys='NodeName|CPUAlloc|CPUTot|Gres|RealMemory|AllocMem|State|CfgTRES|AllocTRES'
        keys+='|PartitionName|Default|MaxTime|Nodes|TotalCPUs|TotalNodes|TRES'
        for subject in 'node gpu[1-2],small' 'partition all' partition=gpu
        do scontrol show $subject | tr ' ' '\n' | grep -E "^($keys)="; done
        scontrol show config | grep -E '^(MinJobAge|ClusterName)'
        show scontrol show hostnames 'a[08-10],b,c[1,3]'; show scontrol show hostname a1
        show scontrol show hostlist a1,a2,a3,b,a05,a06,a9,a10
        show scontrol show hostlistsorted a3,a1
        show sacctmgr -n -s list user root account=vision format=account%30
        show sacctmgr show account vision
        show sacctmgr -P show assoc account=vision format=account,user
    """)
    assert "all*         up   infinite      1    mix gpu2\n" in printed
