"""A real Slurm of one node with two pretend GPUs, on 127.0.0.1. It needs root, and no systemd."""

import os
import secrets
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

_SEARCHED = f"{os.environ['PATH']}:/usr/sbin"
_CLIENTS = ("sacct", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")

_CONFIGURATION = """\
ClusterName=tests
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
KillWait=2
GresTypes=gpu
# The node may claim more than this machine has.
SlurmdParameters=config_overrides
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=32000 Gres=gpu:pretend:2
PartitionName=usual Nodes=node Default=YES
PartitionName=gpus Nodes=node
PartitionName=urgent Nodes=node PriorityTier=2
"""


def missing_programs():
    wanted = ("munged", "slurmctld", "slurmd", *_CLIENTS)
    return [name for name in wanted if not shutil.which(name, path=_SEARCHED)]


def wait_for(condition, what, seconds=120):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def _free_ports():
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        return first.getsockname()[1], second.getsockname()[1]


def _configure(folder):
    for name in ("bin", "state", "spool"):
        (folder / name).mkdir()
    shim = folder / "localhost.so"
    source = Path(__file__).parent / "doubles" / "localhost.c"
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", shim], check=True)
    settings = folder / "slurm.conf"
    settings.write_text(_CONFIGURATION.format(ports=_free_ports(), folder=folder))
    # Slurm wants a device file per GPU, and takes the GPU's number from its name.
    for number, device in enumerate(("/dev/null", "/dev/zero")):
        (folder / f"gpu{number}").symlink_to(device)
    (folder / "gres.conf").write_text(f"Name=gpu Type=pretend File={folder}/gpu[0-1]\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    # Scripts, because the Slurm plugin drops SLURM_CONF from the environment of its srun.
    for name in (*_CLIENTS, "slurmctld", "slurmd"):
        program = shutil.which(name, path=_SEARCHED)
        command = shlex.join(["env", f"SLURM_CONF={settings}", f"LD_PRELOAD={shim}", program])
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / "bin" / name).chmod(0o755)


def _stop(daemon):
    daemon.terminate()
    try:
        daemon.wait(10)
    except subprocess.TimeoutExpired:
        daemon.kill()
        daemon.wait()


@contextmanager
def running_slurm(folder):
    """Yields a function that runs a client, such as squeue. The clients are in `folder`/bin."""

    def client(name, *arguments):
        command = [folder / "bin" / name, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout

    def start(*command):
        daemon = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        stack.callback(_stop, daemon)
        return psutil.Process(daemon.pid)

    def empty_the_queue():
        client("scancel", "--me")
        wait_for(lambda: not client("squeue", "--noheader"), "the last jobs to end")

    _configure(folder)
    with (folder / "daemons.log").open("w") as log, ExitStack() as stack:
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        start(shutil.which("munged", path=_SEARCHED), "--foreground", "--force", *options)
        wait_for((folder / "munge.socket").exists, f"munged; see {log.name}", 20)
        daemons = [start(folder / "bin/slurmctld", "-D"), start(folder / "bin/slurmd", "-DNnode")]
        wait_for(lambda: "idle" in client("sinfo"), f"an idle node; see {log.name}", 60)
        stack.callback(empty_the_queue)
        sockets = (each for daemon in daemons for each in daemon.net_connections())
        addresses = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        assert addresses == {"127.0.0.1"}
        yield client
