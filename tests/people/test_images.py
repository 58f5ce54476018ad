"""Jobs in images, under real engines: on a node of one user, and in the fences of many."""

import asyncio
import json
import os
import signal
import stat
import subprocess
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from covey_node import procfs
from covey_node.keeper_protocol import SOCKET, Amend, Plan, Spawn, Stop
from tests import ports
from tests.forwarding import talking
from tests.harness import wait_for
from tests.node.conftest import Bench
from tests.people.images import NAME, Images, podman, processes
from tests.people.test_keeper import STAND_IN_MAJOR

pytestmark = pytest.mark.timeout(600)

SECRET = "s3cret $(id) `id` \"q' \\\nsecond line"
DEAF = "trap '' TERM; echo up; while :; do sleep 0.1; done"
# It needs the image's files after the signal.
POLITE = "trap 'sleep 0.3; cat /etc/which; exit 7' TERM; echo up; sleep 600 & wait"
OWN_RUN = 'mount -t tmpfs tmpfs /run && exec "$@"'


@pytest.fixture(scope="module")
def images(machine):
    with closing(Images(machine)) as images:
        yield images


@pytest.fixture(params=["apptainer", "podman"])
def image(request, images):
    return str(images.sif) if request.param == "apptainer" else NAME


class OwnBench(Bench):
    """A keeper of one plain user, in a network that leads nowhere, and with its own /run."""

    def __init__(self, root, person, python, path):
        super().__init__(root)
        self.person, self._python, self._path = person, python, path
        for folder in (self.folder, self.cwd):
            os.chown(folder, person.uid, person.gid)

    async def attach(self):
        ids = f"--reuid={self.person.uid}", f"--regid={self.person.gid}", "--clear-groups"
        keeper = self._python, "-P", "-m", "covey_node.keeper", self.folder
        (self.folder / SOCKET).unlink(missing_ok=True)
        command = [
            "unshare",
            "--net",
            "--mount",
            "sh",
            "-c",
            OWN_RUN,
            "-",
            "setpriv",
            *ids,
            *keeper,
        ]
        self.child = subprocess.Popen(command, env={"PATH": self._path}, cwd="/")
        await self.until((self.folder / SOCKET).is_socket)
        await super().attach()

    def start(self, process, command, **fields):
        command = ["sh", "-c", command] if isinstance(command, str) else command
        plan = Plan(process, command, **{"cwd": bytes(self.cwd), **fields})
        env = {name.encode(): value.encode() for name, value in self.person.env.items()}
        self.keeper.send(Spawn([plan], env))

    def assert_nothing_is_left(self):
        assert processes(self.person) == {}
        assert podman(self.person, "ps", "--all", "--external", "--quiet") == ""


@pytest.fixture
async def bench(machine, images, tmp_path):
    root = machine.folder / tmp_path.name / 'a,b:c "d'
    root.mkdir(parents=True)
    bench = OwnBench(root, images.person("ida"), machine.python, images.path)
    await bench.attach()
    yield bench
    await bench.close()
    bench.child.wait()


async def test_a_process_is_in_the_image_and_keeps_all_else(bench, image):
    script = """
        cat /etc/which; id -u; pwd; echo "$HOME"; umask; printf '%s\\n' "$SECRET" "${EMPTY-unset}"
        echo $BOTH $PATH; readlink /proc/self/ns/net; touch made ~/made; echo up >&2; cat; exit 3
    """
    env = {b"SECRET": SECRET.encode(), b"EMPTY": b"", b"BOTH": b"job", b"COVEY_UMASK": b"027"}
    env |= {
        b"PYTHONHOME": b"/nowhere",
        b"LD_PRELOAD": b"/nothing.so",
        b"BASH_FUNC_a%%": b"() { :; }",
    }
    bench.start("a", script, image=image, env=env, attach="pipe")
    await bench.until(lambda: bench.output("a", "stderr"))
    assert not [one for one in psutil.process_iter(["cmdline"]) if "s3cret" in str(one.info)]
    await bench.keeper.feed("a", 0, b"fed\n", True, None)
    assert ((await bench.end("a")).exit_code, bench.output("a", "stderr")) == (3, b"up\n")
    who, said = bench.person, bench.output("a").decode()
    assert said.startswith(
        f"the image\n{who.uid}\n{bench.cwd}\n{who.folder}\n0027\n{SECRET}\n\njob "
    )
    assert said.endswith(f"/bin\n{os.readlink(f'/proc/{bench.keeper.pid}/ns/net')}\nfed\n")
    assert "venv" not in said
    assert (bench.cwd / "made").owner() == (who.folder / "made").owner() == who.name
    bench.assert_nothing_is_left()


async def test_the_progress_file_is_in_the_image(bench, image):
    script = 'echo up; read a; touch "$COVEY_PROGRESS_FILE"; sleep 600'
    env = {b"COVEY_LOCKER": bytes(bench.folder / "locker.sock")}
    bench.start("a", script, image=image, env=env, attach="pipe", stall=0.3)
    await bench.line("a")
    spell = await bench.until(lambda: (now := bench.keeper.entries["a"].spell) % 2 and now)
    await bench.keeper.feed("a", 0, b"\n", False, None)
    await bench.until(lambda: bench.keeper.entries["a"].spell > spell)
    assert bench.output("a", "stderr") == b""


async def test_a_terminal_has_its_size_and_its_keys(bench, image):
    script = (
        "trap 'cat /etc/which; exit 5' INT; echo up; read a; stty size; while :; do sleep 0.1; done"
    )
    bench.start("a", script, image=image, attach="pty")
    await bench.line("a")
    await bench.keeper.feed("a", 0, b"", False, (31, 99))
    await bench.keeper.feed("a", 0, b"\n", False, None)
    await bench.until(lambda: b"31 99" in bench.output("a"))
    await bench.keeper.feed("a", 1, b"\x03", False, None)
    assert (await bench.end("a")).exit_code == 5 and b"the image" in bench.output("a")
    bench.assert_nothing_is_left()


async def test_the_program_gets_the_stop_signal_and_its_grace(bench, image):
    bench.start("a", POLITE, image=image, grace=60)
    bench.start("b", POLITE, image=image, grace=60, signal_all=True)
    bench.start("c", "echo up; exec sleep 600", image=image, grace=60)
    bench.start("d", DEAF, image=image, grace=0.2)
    for process in "abcd":
        await bench.line(process)
    bench.keeper.send(Stop(list("abcd")))
    assert [(await bench.end(process)).exit_code for process in "abcd"] == [7, 7, 143, 137]
    assert bench.output("a") == bench.output("b") == b"up\nthe image\n"
    bench.assert_nothing_is_left()


async def test_a_signal_for_the_whole_tree_spares_the_engine(bench, image):
    bench.start("a", POLITE.replace("TERM", "ALRM"), image=image, signal_all=True, grace=0.2)
    await bench.line("a")
    bench.keeper.send(Amend("a", None, signals=[signal.SIGALRM], sent=1))
    assert ((await bench.end("a")).exit_code, bench.output("a")) == (7, b"up\nthe image\n")
    bench.assert_nothing_is_left()


async def test_nothing_is_left_of_a_start_that_is_stopped_or_of_a_daemon(bench, image):
    for number, pause in enumerate((0, 0.06, 0.12, 0.18, 0.25)):
        bench.start(process := f"a{number}", ["sleep", "600"], image=image, grace=600)
        await asyncio.sleep(pause)
        bench.keeper.send(Stop([process]))
        assert (await bench.end(process)).cause == "stopped"
    assert (await bench.run("b", "setsid sleep 600 &", image=image, grace=0.2)).exit_code == 0
    bench.assert_nothing_is_left()


async def test_nothing_is_left_of_a_killed_runner_or_keeper(bench, image):
    for process in "abc":
        bench.start(process, DEAF if process == "c" else POLITE, image=image, grace=1)
        await bench.line(process)
    os.kill(bench.keeper.entries["a"].pid, signal.SIGKILL)
    assert (await bench.end("a")).exit_code == 137
    await bench.kill_keeper()
    bench.child.wait()
    await bench.attach()
    assert [(await bench.end(process)).cause for process in "bc"] == ["lost", "lost"]
    bench.assert_nothing_is_left()


async def test_a_process_beside_it_shares_the_container_or_else_the_image(bench, image):
    bench.start("a", "touch /var/own 2>/dev/null; echo up; exec sleep 600", image=image)
    script = "until ls made; do sleep 0.1; done 2>/dev/null; cat /etc/which; echo $ONE; ls /var/own"
    bench.start("b", f"{script}; exit 4", image=image, beside="a", env={b"ONE": b"1"})
    await bench.line("a")
    (bench.cwd / "made").touch()
    assert (await bench.end("b")).exit_code == 4
    assert bench.output("b") == b"made\nthe image\n1\n" + b"/var/own\n" * (image == NAME)
    bench.start("c", POLITE, image=image, beside="a", grace=60)
    await bench.line("c")
    bench.keeper.send(Stop(["c"]))
    assert (await bench.end("c")).exit_code == 7 and bench.keeper.entries["a"].end is None
    bench.keeper.send(Stop(["a"]))
    await bench.end("a")
    bench.assert_nothing_is_left()


async def test_a_missing_image_or_folder_is_named(bench):
    end = await bench.run("a", "true", image="absent.sif")
    assert end.exit_code == 126
    assert "cannot open the image 'absent.sif' on node n1: No such file" in end.message
    assert (await bench.run("b", "true", image="absent")).exit_code == 126
    assert b"covey: podman on node n1 cannot get the image 'absent'" in bench.output("b", "stderr")
    assert (await bench.run("c", "exit 125", image=NAME)).exit_code == 125
    end = await bench.run("d", "true", image=NAME, env={b"COVEY_BINDS": b"/usr:/absent"})
    assert "cannot bind '/absent'" in end.message
    bench.assert_nothing_is_left()


async def test_a_missing_engine_is_named(machine, images, tmp_path):
    (root := machine.folder / tmp_path.name).mkdir()
    bench = OwnBench(root, images.person("ida"), machine.python, machine.env["PATH"])
    await bench.attach()
    end = await bench.run("a", "true", image=str(images.sif))
    await bench.close()
    bench.child.wait()
    assert {"images", "podman", "apptainer"} - {*bench.keeper.capabilities} == {"apptainer"}
    assert end.exit_code == 126 and "Apptainer is not on the node's PATH" in end.message


async def test_podman_brings_the_driver_of_a_cdi_specification_to_jobs_with_gpus(bench, gpus):
    library = {"hostPath": f"{bench.person.folder}/libcuda", "containerPath": "/lib/libcuda"}
    Path(library["hostPath"]).write_text("the driver\n")
    edits = {"deviceNodes": [{"path": f"{gpus}/gpu0"}], "mounts": [library | {"options": ["bind"]}]}
    devices = [{"name": "all", "containerEdits": edits}]
    (folder := Path(f"/proc/{bench.keeper.pid}/root/run/cdi")).mkdir()
    specification = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}
    (folder / "nvidia.json").write_text(json.dumps(specification))
    script = f"test -c {gpus}/gpu0 && cat /lib/libcuda"
    await bench.run("a", script, image=NAME, env={b"CUDA_VISIBLE_DEVICES": b"0"})
    assert bench.output("a") == b"the driver\n", bench.output("a", "stderr")
    assert (await bench.run("b", script, image=NAME)).exit_code == 1


@pytest.fixture(scope="module")
def gpus():
    """A folder of three stand-ins. Apptainer lets no device file be opened outside /dev."""
    with TemporaryDirectory(prefix="covey-test-", dir="/dev") as folder:
        os.chmod(folder, 0o755)
        for n in range(3):
            os.mknod(f"{folder}/gpu{n}", stat.S_IFCHR, os.makedev(STAND_IN_MAJOR, 210 + n))
            os.chmod(f"{folder}/gpu{n}", 0o666)
        yield folder


@pytest.fixture(scope="module")
def head(machine, images, gpus):
    """A cluster of many users whose node has both engines."""
    with machine.head() as head:
        head.env["PATH"] = images.path
        folder = head.home.parent
        listed = ", ".join(f'{{ id = "{n}", path = "{gpus}/gpu{n}" }}' for n in range(3))
        (folder / "devices.toml").write_text(f"[gpu]\ndevices = [{listed}]\n")
        offer = "--cpus", "8", "--ports", ports.for_jobs(), "--devices", folder / "devices.toml"
        head.covey("up", "--multi-user", "--memory", "8GiB", *offer)
        yield head


@pytest.fixture
def joy(images, head, gpus):
    joy = images.person("joy", head, GPUS=gpus)
    yield joy
    assert processes(joy) == {}
    assert podman(joy, "ps", "--all", "--external", "--quiet") == ""


def test_the_fences_hold(head, joy, image):
    if head.json("nodes")[0]["fences"]["devices"] != "ebpf":
        pytest.skip("this machine cannot fence devices")
    script = """
        for n in 0 1 2; do cat $GPUS/gpu$n 2>&1 | grep -q 'No such device' && open=$open$n; done
        echo $open $CUDA_VISIBLE_DEVICES $(nproc) $(grep ^0:: /proc/self/cgroup)
    """
    holder = joy.covey("submit", "--gpus", "1", "sleep", "600").stdout.strip()
    said = joy.covey(
        "run", "--image", image, "--gpus", "2", "--", "sh", "-c", script
    ).stdout.split()
    joy.covey("cancel", holder)
    assert said[:3] == ["12", "0,1", "1"] and Path(said[3]).name.startswith("covey-fence-")
    hungry = "dd", "if=/dev/zero", "of=/dev/null", "bs=600M"
    done = joy.covey("run", "--image", image, "--memory", "300MiB", "--", *hungry, check=False)
    assert done.returncode and "limit of 300 MiB" in done.stderr


def test_a_gang_with_synced_code_meets_on_its_leased_port(joy, image):
    script = """
        cat ../top /etc/which; test -S $COVEY_SOCKET -a -S $COVEY_LOCKER || exit 9
        if [ $RANK = 0 ]; then nc -l -p $MASTER_PORT </dev/null
        else until echo hello | nc $MASTER_ADDR $MASTER_PORT; do sleep 0.1; done; fi
    """
    joy.run("sh", "-c", "mkdir -p code/sub; echo synced > code/top; touch code/sub/a", check=True)
    options = "-n", "2", "--framework", "torch", "--sync", "code", "--cwd", "sub"
    said = joy.covey("run", "--image", image, *options, "--", "sh", "-c", script).stdout
    assert [said.count(words) for words in ("synced", "the image", "hello")] == [2, 2, 1]


def test_a_server_is_entered_reached_signalled_and_stopped(joy, image):
    script = """
        trap 'cat /etc/which' USR1; trap 'echo parting; cat /etc/which; exit' TERM
        (trap '' USR1; exec httpd -f -p 127.0.0.1:$COVEY_PORTS -h /etc) &
        echo up; while :; do wait; done
    """
    job = joy.covey("submit", "--image", image, "--ports", 1, "sh", "-c", script).stdout.strip()
    wait_for(lambda: joy.covey("logs", job).stdout == "up\n")
    assert joy.covey("exec", job, "--", "cat", "/etc/which").stdout == "the image\n"
    forward, port = talking.start(joy, job)
    fetched = joy.run("busybox", "wget", "-qO-", "-Y", "off", f"http://127.0.0.1:{port}/which")
    forward.terminate()
    forward.communicate()
    assert fetched.stdout == "the image\n"
    joy.covey("signal", job, "USR1")
    wait_for(lambda: joy.covey("logs", job).stdout == "up\nthe image\n")
    joy.covey("cancel", job)
    assert joy.covey("wait", job, check=False).returncode == 130
    assert joy.covey("logs", job).stdout == "up\nthe image\nparting\nthe image\n"


def test_an_array_runs_each_task_in_the_image(joy, images, image):
    image = image if image == NAME else "../rootfs"
    script = f"cp /etc/which {Path(image).name}-$COVEY_TASK"
    joy.covey("run", "--image", image, "--array", "1-6", "--max-parallel", "3", "sh", "-c", script)
    made = joy.folder.glob(f"{Path(image).name}-*")
    assert [path.read_text() for path in made] == ["the image\n"] * 6


def test_covey_in_an_image_reaches_its_cluster(machine, joy, image):
    # The image has no Python, so it gets the host's.
    binds = ":".join(path for path in ("/usr", "/lib", "/lib64") if os.path.exists(path))
    sources = Path(__file__).parents[2], Path(psutil.__file__).parents[1]
    binds += "".join(f":{path}" for path in sources if joy.run("ls", path).returncode == 0)
    command = "--image", image, "--env", f"COVEY_BINDS={binds}", "--", *machine.program, "whoami"
    assert joy.name in joy.covey("run", *command).stdout


def test_a_container_whose_whole_fence_was_killed_is_removed_by_a_later_job(joy):
    job = joy.covey("submit", "--image", NAME, "sleep", "600").stdout.strip()
    wait_for(lambda: "sleep" in processes(joy).values())
    members = [procfs.inspect(pid) for pid in processes(joy)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for member in filter(None, members):
            procfs.send(member, number)
    joy.covey("wait", job, check=False)
    assert joy.covey("run", "--image", NAME, "cat", "/etc/which").stdout == "the image\n"
