"""The sandbox in which candidates run, built from whichever guards this machine has."""

import importlib
import os
import re
import resource
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from evolve.core.problem import Limits
from evolve.evaluators.sandbox import fixtures, libc, namespaces, roots, scratch, seccomp, semaphores
from evolve.evaluators.sandbox.launcher import TEMPORARY_FOLDER
from evolve.evaluators.sandbox.protocol import max_tasks

LINUX = sys.platform == "linux"
if LINUX:
    from evolve.evaluators.sandbox import landlock

FIXTURES_FOLDER = "fixtures"  # The fork server's copy of the fixtures has this name in its home folder.

_PROC_FILES = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat")
_GPU_PROC_FILES = ("/proc/driver", "/proc/devices", "/proc/modules", "/proc/sys/vm/mmap_min_addr")
_MOST_OPEN_FILES = 4096
_SPARE_DISK = 2**21  # This is in bytes.


@dataclass(frozen=True)
class Plan:
    """What a scorer tells its fork server about the sandbox that it needs."""

    limits: Limits
    granted: Mapping[str, str]  # The real path of each granted file, by its name in the scratch folder.
    hidden: list[str]  # Paths that a candidate must not read, even inside a folder that it may read.
    preload: list[str]  # Modules that the fork server imports before it forks.
    without: list[str]  # Guards to leave off: "namespaces", "landlock", "seccomp" or "watch".
    devices: list[str]  # The device files of the GPUs that a candidate may use.
    loopback: bool  # Whether a candidate needs a network of its own.
    repository: str  # The path of the seed, if that is a folder.
    fixed: list[str]  # The fixtures, which are the files in that folder that a candidate may only read.
    tools: bool  # Whether a scorer may run commands.
    toolchain: Sequence[str] = ()  # Further paths that a candidate may read where they are.
    own_modules: Sequence[str] = ()  # Drivers need these modules of evolve, whose files they cannot read.


class Sandbox:
    """The guards and the scratch folder around a candidate.

    The fork server builds it once. Each lane inherits a copy, with which it makes and removes scratch
    folders. Each candidate inherits a copy from its lane, and calls `enter` to confine itself.
    """

    def __init__(self, plan: Plan, home: Path, isolated: bool) -> None:
        """Prepare the guards. `home` is a private folder that the keeper removes at the end.

        If `isolated`, this process is process 1 of new namespaces, and it moves into their root.
        """
        self.plan = plan
        self.isolated = isolated
        self._home = home
        self._fixtures = home / FIXTURES_FOLDER
        self._devices = [*roots.DEVICES, *map(Path, plan.devices)]
        self._has_network = plan.loopback and isolated
        # Tools and peers' evaluators write to /tmp by name. Only namespaces can give them their own.
        self._has_own_tmp = plan.tools and isolated
        self._is_overlay = False  # Whether the present scratch folder is an overlay on the fixtures.
        self._fixed = frozenset(plan.fixed)
        self._landlock_rules: landlock.Rules | None = None  # These are set if all candidates have the same.
        self._released: set[str] = set()  # The scorer has replaced these fixtures in the present folder.

        for module in plan.own_modules:
            importlib.import_module(module)

        hidden = [Path(path) for path in plan.hidden]
        wanted = _wanted_paths(plan, hidden)
        self._readable, self._listable = roots.exclude_hidden(wanted, hidden)

        self.landlock_version = 0
        if LINUX and "landlock" not in plan.without:
            self.landlock_version = landlock.version()
        self.seccomp_filter = b""
        self._chmod_proxy_filter = b""
        if LINUX and "seccomp" not in plan.without:
            with suppress(ImportError, RuntimeError, OSError):  # This machine has no libseccomp.
                self._compile_filters()
        # The kernel compiles a filter each time that it is loaded, so a lane loads it once for all of its
        # candidates. But the filter would keep a peer's program from calling `withhold`.
        self._lane_has_filter = bool(self.seccomp_filter) and isolated and not plan.own_modules

        # Where lanes have no caps of their own, RLIMIT_NPROC is used. It counts the fork server's threads.
        # It also counts all of the user's threads, unless the candidate is in a user namespace of its own.
        self._lanes_have_caps = isolated and namespaces.can_cap_lanes()
        self._task_cap = _with_headroom(max_tasks(plan.limits))
        if not isolated:
            self._task_cap += libc.running_tasks() if LINUX else len(psutil.pids())

        # The scratch folder always has the same name, since a preloaded module may remember it.
        self.scratch = namespaces.SCRATCH if isolated else home / "scratch"
        if isolated:
            self._move_into_own_root(wanted)
        elif self.landlock_version:
            self._prepare_for_landlock_alone()
        self._make_scratch_home()

    def _compile_filters(self) -> None:
        """Compile the seccomp filter, and a second one for commands if their chmod needs a proxy."""
        socket_files_guarded = self.landlock_version >= landlock.GUARDS_SOCKET_FILES
        gpu = bool(self.plan.devices)
        self.seccomp_filter = seccomp.compile_filter(
            self.isolated, socket_files_guarded, gpu=gpu, network=self._has_network
        )
        if self.plan.tools and not self.isolated:  # chmod_proxy.py says why.
            self._chmod_proxy_filter = seccomp.compile_filter(
                self.isolated, socket_files_guarded, gpu=gpu, network=False, proxy_chmod=True
            )

    def _move_into_own_root(self, wanted: list[Path]) -> None:
        """Move into a file tree that holds only what a candidate may read."""
        root = self._home / "root"
        root.mkdir()
        fixtures_copy = self._fixtures if self.plan.fixed else None
        namespaces.build_root(root, self._readable + self._devices, wanted, fixtures_copy)
        psutil.PROCFS_PATH = namespaces.FULL_PROC
        self._fixtures = namespaces.FIXTURES
        self._readable = [Path("/")]
        self._listable = []
        if self.landlock_version:
            self._landlock_rules = self._rules_for(self._readable, threads_folder=Path("/proc"))

    def _prepare_for_landlock_alone(self) -> None:
        """Give a candidate substitutes for /proc and /dev/shm, since only namespaces can give it its own."""
        site = self._home / "site"
        site.mkdir()
        (site / "sitecustomize.py").write_bytes(Path(semaphores.__file__).read_bytes())
        self._readable.append(site)
        self._readable += map(Path, _PROC_FILES)
        if self.plan.devices:
            self._readable += map(Path, _GPU_PROC_FILES)
        os.environ["PYTHONPATH"] = os.pathsep.join([str(site), *sys.path])
        semaphores.install()  # This must come before a preloaded module can take the native semaphores.

    def guards(self) -> dict[str, int]:
        """Return which guards are in use. For Landlock, the value is its version."""
        return {
            "namespaces": self.isolated,
            "landlock": self.landlock_version,
            "seccomp": bool(self.seccomp_filter),
        }

    def can_be_shared(self) -> bool:
        """Return whether the candidates of many workers could run here at once, and not affect each other.

        That takes namespaces with a cap on processes for each lane, and seccomp to keep them from the user's
        keyring. No preloaded module may have mapped memory that all of its forks can write.
        """
        if not (self._lanes_have_caps and self.seccomp_filter):
            return False
        mappings = Path(namespaces.FULL_PROC, "self/maps").read_bytes()
        return not re.search(rb"(?m)^\S+ .w.s ", mappings)

    def become_lane(self, number: int) -> None:
        """Set this process's copy of the sandbox apart from that of every other lane."""
        if self.isolated:
            namespaces.mount_lane_proc(self._task_cap, writable=bool(self.plan.devices))
            if self._has_network:
                namespaces.bring_up_loopback()
        elif number:
            self.scratch = self._home / f"scratch-{number}"
        self._make_scratch_home()  # A preloaded module may have named another.
        # Every candidate inherits these limits, which do not hinder the lane.
        libc.cap(resource.RLIMIT_CORE, 0)
        libc.cap(resource.RLIMIT_NOFILE, _MOST_OPEN_FILES)
        if "watch" not in self.plan.without:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        if self._lane_has_filter:
            seccomp.load(self.seccomp_filter)

    def _make_scratch_home(self) -> None:
        """Make the scratch folder the home and the temporary folder of this process and its forks."""
        os.environ["HOME"] = str(self.scratch)
        os.environ["TMPDIR"] = str(self.scratch)
        tempfile.tempdir = str(self.scratch)

    def make_scratch(self) -> None:
        """Make a scratch folder with links to the granted files. An overlay has the fixtures as well."""
        self._released = set()
        if self.isolated:
            size = _with_headroom(self.plan.limits.disk) + _SPARE_DISK
            files = _with_headroom(scratch.MAX_FILES)
            self._is_overlay = bool(self.plan.fixed) and namespaces.mount_scratch_over_fixtures(size, files)
            if not self._is_overlay:
                namespaces.mount_scratch(size, files)
        else:
            self.scratch.mkdir(mode=0o700)
        if self._has_own_tmp:
            namespaces.mount_tmp(self.scratch / TEMPORARY_FOLDER)
        for name, path in self.plan.granted.items():
            link = self.scratch / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)

    def add_fixtures(self) -> None:
        """Mount or link each fixture into the scratch folder, unless they show through it."""
        if self._is_overlay:
            return
        if self.plan.fixed and not self.isolated and not self._lane_fixtures.exists():
            shutil.copytree(self._fixtures, self._lane_fixtures, symlinks=True)
        for name in self.plan.fixed:
            source = self._fixtures / name
            target = self.scratch / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_symlink():
                target.symlink_to(source.readlink())
            elif self.isolated:
                namespaces.mount_file(source, target)
            else:
                target.hardlink_to(self._lane_fixtures / name)

    def release_fixtures(self, names: Iterable[str]) -> None:
        """Take any fixtures of these names out of the new scratch folder, so that others can be put there."""
        self._released = set(self._fixed.intersection(names))
        for name in self._released:
            file = self.scratch / name
            if self.isolated and not self._is_overlay and not file.is_symlink():
                namespaces.unmount(file)
            file.unlink()

    @property
    def _lane_fixtures(self) -> Path:
        """Return the path of this lane's own copy of the fixtures, which is used without namespaces.

        Lanes cannot share a copy, since a candidate can write through a hard link.
        """
        return self.scratch.with_suffix(".fixtures")

    def seal(self, for_commands: bool) -> fixtures.Seal:
        """Return a seal on the files that must not change.

        The links to granted files are sealed only for commands, which share a folder. A lone candidate
        that replaces such a link deceives only itself.
        """
        names = [] if self._is_overlay else [name for name in self.plan.fixed if name not in self._released]
        if for_commands:
            names += self.plan.granted
        return fixtures.Seal(self.scratch, names)

    def changed_file(self, seal: fixtures.Seal) -> str | None:
        """Return the name of a sealed file that was changed, if any. Call it once the candidate is dead."""
        name = seal.changed_file()
        if self._is_overlay:
            changed = fixtures.changed_under_overlay(self._fixtures, namespaces.WRITTEN, self.scratch)
            return name or next((each for each in changed if each not in self._released), None)
        if name and not self.isolated:
            scratch.remove(self._lane_fixtures)  # The next candidate gets a fresh copy.
        return name

    def remove_scratch(self) -> None:
        if not self.isolated:
            scratch.remove(self.scratch)
            return
        if self._has_own_tmp:
            namespaces.unmount(namespaces.TMP)
        namespaces.unmount(self.scratch)
        if self._is_overlay:
            namespaces.unmount(namespaces.LAYERS)

    def withhold(self, granted: Iterable[str]) -> None:
        """Keep these granted paths from this process, which is about to enter the sandbox."""
        paths = list(map(Path, granted))
        if self.isolated:
            namespaces.cover(paths)
        else:
            self._readable = [path for path in self._readable if not any(map(path.is_relative_to, paths))]

    def enter(self, lane: socket.socket | None = None) -> None:
        """Confine this process, which is a new fork of a lane, for good.

        A command passes its connection to the `lane`, so that the lane can be sent its chmod calls.
        """
        os.setsid()
        os.chdir(self.scratch)
        if "watch" not in self.plan.without:
            libc.cap(resource.RLIMIT_FSIZE, self.plan.limits.disk)
            if not self._lanes_have_caps:  # This cap is on the tasks of all lanes together.
                libc.cap(resource.RLIMIT_NPROC, self._task_cap)
        if not LINUX:
            return
        with suppress(OSError):  # If the machine runs out of memory, the kernel kills this process first.
            libc.write_setting(f"{psutil.PROCFS_PATH}/self/oom_score_adj", "1000")
        psutil.PROCFS_PATH = "/proc"
        libc.drop_privileges()
        libc.die_with_parent()
        if self.landlock_version:
            self._apply_landlock()
        if not self._lane_has_filter:
            self._apply_seccomp(lane)

    def _apply_landlock(self) -> None:
        """Give up all files but the readable paths, the scratch folder and the devices."""
        rules = self._landlock_rules
        if rules is None:  # Without namespaces, a candidate may read only its own folder in /proc.
            own_proc = Path(f"/proc/{os.getpid()}")
            rules = self._rules_for([*self._readable, own_proc], threads_folder=own_proc / "task")
        rules.apply()

    def _rules_for(self, readable: list[Path], threads_folder: Path) -> "landlock.Rules":
        writable = [self.scratch]
        if self._has_own_tmp:
            writable.append(namespaces.TMP)
        writable += self._devices
        if self.plan.devices:  # The CUDA driver names its threads there, and gives up if it cannot.
            writable.append(threads_folder)
        return landlock.Rules(
            self.landlock_version,
            read=readable,
            list_only=self._listable,
            write=writable,
            network=self._has_network,
        )

    def _apply_seccomp(self, lane: socket.socket | None) -> None:
        """Load the filter that passes chmod calls to the lane if possible, and otherwise the usual one."""
        if lane and self._chmod_proxy_filter:
            with suppress(OSError):  # A container's runtime may have the only listener that there can be.
                listener = seccomp.load_with_listener(self._chmod_proxy_filter)
                socket.send_fds(lane, [b"!"], [listener])
                os.close(listener)
                return
        if self.seccomp_filter:
            seccomp.load(self.seccomp_filter)


def warm_up_guards() -> None:
    """Fill the caches that building a sandbox uses. pyseccomp and py-landlock each run ldconfig once."""
    for path in roots.for_python(user_folders=()):
        roots.links_on_the_way(path)
    if LINUX:
        with suppress(ImportError, RuntimeError, OSError):  # This machine has no libseccomp.
            socket_files_guarded = landlock.version() >= landlock.GUARDS_SOCKET_FILES
            seccomp.compile_filter(True, socket_files_guarded, gpu=False, network=False)


def _wanted_paths(plan: Plan, hidden: list[Path]) -> list[Path]:
    """Return the paths that a candidate needs to read, before the hidden ones are taken out of them."""
    wanted = roots.for_python(hidden)
    wanted += map(Path, plan.granted.values())
    wanted += map(Path, plan.toolchain)
    if plan.devices:
        wanted += roots.for_gpus()
    if plan.tools:
        wanted += roots.for_tools()
    wanted += fixtures.large_files(Path(plan.repository), plan.fixed)
    return wanted


def _with_headroom(limit: int) -> int:
    """Return a cap for the kernel that lies an eighth past `limit`, so the watch sees the limit passed."""
    return limit * 9 // 8
