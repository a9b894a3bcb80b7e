"""Run an agent's command where it has its workspace, its own state, and nothing else of the user's.

`agents/confinement.py` makes the plan, and `supervising.py` draws the processes. Every command starts this
module afresh, so it imports as little as it can.
"""

import json
import os
import resource
import socket
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evolve.evaluators.sandbox import libc, namespaces, roots, scratch, seccomp, supervising
from evolve.evaluators.sandbox.agent_limits import MOST_DISK, MOST_FILES, MOST_TASKS, Watch

if sys.platform == "linux":
    from evolve.evaluators.sandbox import landlock

_NICENESS = 10  # A command of the built-in agent gives way to the evaluations that are being timed.


class Plan(NamedTuple):
    """What the engine tells the launcher. It comes as JSON in a file, since it holds the agent's key."""

    argv: Sequence[str] = ()  # With no command, the guards are only tried.
    folder: str = os.devnull
    environment: Mapping[str, str] = {}
    network: bool = False
    isolated: bool = False  # Whether to use namespaces.
    landlock: int = 0  # The version of Landlock, or 0 to do without it.
    seccomp_filter: str = ""  # The filter in hexadecimal, or nothing to do without one.
    proxy_filter: str = ""  # The same, for a filter that passes some calls to the supervisor.
    named: Sequence[str] = ()  # The paths as they were named, with their symbolic links.
    readable: Sequence[str] = ()
    listable: Sequence[str] = ()
    writable: Sequence[str] = ()
    home_links: Mapping[str, str] = {}  # The path of each part of the agent's state, by its name in a home.


def main(lifeline: str, plan_descriptor: str) -> None:
    """Run the command, end its descendants, remove its private folder, and exit with its status."""
    with open(int(plan_descriptor), "rb") as file:
        plan = Plan(*json.load(file))
    private = Path(tempfile.mkdtemp(prefix="evolve-agent-")).resolve()
    try:
        watch = Watch([Path(plan.folder), private])
        status = supervising.run(
            int(lifeline), _namespaces(plan), lambda: _supervise(plan, private), watch.is_past_a_limit
        )
    finally:
        scratch.remove(private)
    os._exit(status)


def _namespaces(plan: Plan) -> int:
    if not plan.isolated:
        return 0
    flags = libc.CLONE_NEWPID | libc.CLONE_NEWIPC
    return flags if plan.network else flags | libc.CLONE_NEWNET


def _supervise(plan: Plan, private: Path) -> int:
    """Set up the guards, run the command, and return its status.

    In namespaces this is process 1, whose end kills all of the others.
    """
    os.setsid()  # This leaves the user's terminal behind.
    if sys.platform == "linux":
        libc.die_with_parent()
        with suppress(OSError):  # If the machine runs out of memory, the kernel kills the agent first.
            Path("/proc/self/oom_score_adj").write_bytes(b"1000")
    if plan.isolated:
        _move_into_own_root(plan, private)
        private = namespaces.SCRATCH
    environment = {**_make_home_and_tmp(plan, private), **plan.environment}
    if plan.landlock and not plan.isolated:
        environment.setdefault("PYTHONPATH", str(_make_site(private)))
    if plan.isolated or plan.landlock:
        libc.drop_privileges()
    supervisors_end, commands_end = socket.socketpair()

    def become_command() -> int:
        _cap_resources(plan)
        if plan.landlock:
            libc.die_with_parent()
            _apply_landlock(plan, private)
        _apply_seccomp(plan, commands_end)
        if plan.argv:
            supervising.become(plan.argv, Path(plan.folder), environment)
        return 0

    command = supervising.fork(become_command)
    commands_end.close()
    _, listeners, _, _ = socket.recv_fds(supervisors_end, 1, 1)
    if listeners:
        from evolve.evaluators.sandbox import agent_proxy

        folders = [private, *_paths(plan.writable)]
        threading.Thread(target=agent_proxy.serve, args=(listeners[0], folders), daemon=True).start()
    return supervising.wait_for_exit(command)


def _move_into_own_root(plan: Plan, root: Path) -> None:
    """Move into a file tree that holds only what the plan names, and an empty scratch folder in memory."""
    libc.call("unshare", libc.CLONE_NEWNS)
    readable = _paths(plan.readable) + roots.DEVICES
    namespaces.build_root(root, readable, _paths(plan.named), None, _paths(plan.writable))
    namespaces.mount_lane_proc(MOST_TASKS, writable=False)
    namespaces.mount_scratch(MOST_DISK, MOST_FILES)
    namespaces.mount_tmp(namespaces.SCRATCH / "tmp")
    with suppress(OSError):  # Some containers refuse this, and programs then do without terminals.
        namespaces.mount_terminals()
    if not plan.network:
        namespaces.bring_up_loopback()


def _make_home_and_tmp(plan: Plan, private: Path) -> dict[str, str]:
    """Make a home that holds only links to the agent's state, and return the variables that name both."""
    home = private / "home"
    home.mkdir()
    for name, target in plan.home_links.items():
        link = home / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    tmp = namespaces.TMP if plan.isolated else private / "tmp"
    tmp.mkdir(exist_ok=True)
    return {"HOME": str(home), "TMPDIR": str(tmp)}


def _make_site(private: Path) -> Path:
    """Return a new folder for Python's path, with which `multiprocessing` does without /dev/shm."""
    site = private / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_bytes(Path(__file__).with_name("semaphores.py").read_bytes())
    return site


def _cap_resources(plan: Plan) -> None:
    libc.cap(resource.RLIMIT_CORE, 0)
    libc.cap(resource.RLIMIT_FSIZE, MOST_DISK)
    if plan.isolated:
        libc.cap(resource.RLIMIT_NPROC, MOST_TASKS)
    elif sys.platform == "linux":  # Outside a user namespace, the kernel counts all of the user's threads.
        libc.cap(resource.RLIMIT_NPROC, MOST_TASKS + libc.running_tasks())
    if not plan.network:
        os.nice(_NICENESS)


def _apply_landlock(plan: Plan, private: Path) -> None:
    """Give up all files but those that the plan names, and all processes but the command's own."""
    writable = [private, *_paths(plan.writable), *roots.DEVICES]
    if plan.isolated:
        readable = [Path("/")]
        writable += [namespaces.TMP, namespaces.TERMINALS]
    else:
        # Each process needs its own folder in /proc. Landlock keeps it out of other processes' memory,
        # environments and open files even so.
        readable = [*_paths(plan.readable), Path("/proc")]
    rules = landlock.Rules(
        plan.landlock,
        read=readable,
        list_only=_paths(plan.listable),
        write=writable,
        network=plan.network or plan.isolated,
    )
    rules.apply()


def _apply_seccomp(plan: Plan, supervisor: socket.socket) -> None:
    """Load the filter that passes some calls to the supervisor if possible, and otherwise the usual one."""
    if plan.proxy_filter:
        with suppress(OSError):  # A container's runtime may have the only listener that there can be.
            listener = seccomp.load_with_listener(bytes.fromhex(plan.proxy_filter))
            socket.send_fds(supervisor, [b"!"], [listener])
            os.close(listener)
            return
    if plan.seccomp_filter:
        seccomp.load(bytes.fromhex(plan.seccomp_filter))


def _paths(names: Sequence[str]) -> list[Path]:
    return [Path(name) for name in names]
