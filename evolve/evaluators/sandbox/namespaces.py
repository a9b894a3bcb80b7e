"""Linux namespaces, in which a candidate has no network, no other processes, and only the readable files."""

import fcntl
import os
import re
import socket
import struct
from collections.abc import Iterable
from contextlib import chdir
from functools import cache
from pathlib import Path

from evolve.evaluators.sandbox import libc
from evolve.evaluators.sandbox.libc import (
    MS_BIND,
    MS_NODEV,
    MS_NOEXEC,
    MS_NOSUID,
    MS_PRIVATE,
    MS_RDONLY,
    MS_REC,
    MS_REMOUNT,
)
from evolve.evaluators.sandbox.roots import links_on_the_way

SCRATCH = Path("/scratch")
TMP = Path("/tmp")
TERMINALS = Path("/dev/pts")
# A lane can enter /.fork_server, and a candidate cannot.
FULL_PROC = "/.fork_server/proc"  # The watch reads this /proc, which shows a process that hides from ptrace.
FIXTURES = Path("/.fork_server/fixtures")
LAYERS = Path("/.fork_server/layers")
WRITTEN = LAYERS / "written"  # If the scratch folder is an overlay, all that is written in it goes here.

_LANE_NAMESPACES = libc.CLONE_NEWNS | libc.CLONE_NEWPID | libc.CLONE_NEWNET | libc.CLONE_NEWIPC
_REMOUNT_READ_ONLY = MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID
_DEVICE_LINKS = {
    Path("/dev/shm"): SCRATCH,
    Path("/dev/ptmx"): Path("pts/ptmx"),
    Path("/dev/fd"): Path("/proc/self/fd"),
    Path("/dev/stdin"): Path("fd/0"),
    Path("/dev/stdout"): Path("fd/1"),
    Path("/dev/stderr"): Path("fd/2"),
}
_MNT_DETACH = 2
_SIOCSIFFLAGS = 0x8914  # This ioctl sets the flags of a network interface.
_IFF_UP = 1
_RESERVED_PIDS = 300  # When process ids run out, Linux starts again from this one.


def unshare_for_fork_server() -> None:
    """Make new namespaces, in which the next child of this process will be process 1."""
    libc.enter_user_namespace(_LANE_NAMESPACES)


def unshare_for_lane() -> None:
    """Make namespaces with the same files, but with processes, mounts and a network for this lane alone."""
    libc.call("unshare", _LANE_NAMESPACES)


def build_root(
    root: Path,
    readable: list[Path],
    wanted: Iterable[Path],
    fixtures: Path | None,
    writable: Iterable[Path] = (),
) -> None:
    """Build a read-only tree at `root` that holds the `readable` paths, and move into it.

    The `readable` paths are resolved. `wanted` has them as they were first named, and the symbolic links
    in those names are made again in the tree, so that both names work. The `writable` paths are
    resolved too, and are the only ones that are not read-only.
    """

    def in_root(path: Path | str) -> Path:
        """Return where `path` lies in the new tree, and make the folders above it."""
        target = root / Path(path).relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    _mount(None, "/", None, MS_REC | MS_PRIVATE)
    _mount("tmpfs", root, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755")

    links = _links_to_make(readable, wanted)
    for link, target in links.items():
        in_root(link).symlink_to(target)
    for path in readable:
        if path not in links:
            _bind(path, in_root(path))
    if fixtures:
        _bind(fixtures, in_root(FIXTURES))
    _make_mounts_read_only(root)
    for path in writable:
        _bind(path, in_root(path))

    for folder in (SCRATCH, TMP, TERMINALS, "/proc", FULL_PROC, LAYERS):
        in_root(folder).mkdir(exist_ok=True)
    _mount_proc(in_root("/proc"), in_root(FULL_PROC), MS_RDONLY)
    in_root(FULL_PROC).parent.chmod(0)  # Only a process that still has its capabilities can enter.

    _mount(None, root, None, _REMOUNT_READ_ONLY | MS_NODEV)
    os.chroot(root)
    os.chdir("/")


def _links_to_make(readable: list[Path], wanted: Iterable[Path]) -> dict[Path, Path]:
    """Return each symbolic link that the new tree needs, with what it points to."""
    links: dict[Path, Path] = {}
    for path in wanted:
        links |= links_on_the_way(path)
    for path in readable:
        if path.is_symlink():
            links[path] = path.readlink()
    return links | _DEVICE_LINKS


def _mount_proc(for_candidate: Path, for_watch: Path, candidate_flags: int) -> None:
    """Mount /proc twice. The candidate's shows only the processes that it could trace."""
    flags = MS_NOSUID | MS_NODEV | MS_NOEXEC
    _mount("proc", for_candidate, "proc", candidate_flags | flags, "hidepid=ptraceable")
    _mount("proc", for_watch, "proc", flags)


def mount_lane_proc(most_tasks: int, writable: bool) -> None:
    """Mount a /proc for this lane's processes, and cap their number. Call it in process 1 of the lane.

    If `writable`, a process may write to its own folder in /proc, but to nothing else there.
    """
    proc = Path("/proc")
    _mount_proc(proc, Path(FULL_PROC), 0 if writable else MS_RDONLY)
    if writable:
        for entry in proc.iterdir():
            if not entry.name.isdigit() and not entry.is_symlink():
                _mount(entry, entry, None, MS_BIND)
                _mount(None, entry, None, _REMOUNT_READ_ONLY | MS_NODEV | MS_NOEXEC)
    if can_cap_lanes():
        libc.write_setting(f"{FULL_PROC}/sys/kernel/pid_max", str(most_tasks + _RESERVED_PIDS))


def can_cap_lanes() -> bool:
    """Return whether each lane can have its own cap on processes.

    Before Linux 6.14, pid_max is one setting for the whole machine, which root could change from a lane.
    """
    return _kernel_version() >= (6, 14)


@cache
def _kernel_version() -> tuple[int, ...]:
    """Return the major and the minor version of Linux."""
    numbers = re.findall(r"\d+", os.uname().release)
    return tuple(int(number) for number in numbers[:2])


def bring_up_loopback() -> None:
    """Switch on the loopback interface, which is off in a new network namespace."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _bind(source: Path, target: Path) -> None:
    """Make the file or folder `source` appear at `target`."""
    if source.is_dir():
        target.mkdir(exist_ok=True)
    elif not target.exists():
        target.touch()
    _mount(source, target, None, MS_BIND | MS_REC)


def _make_mounts_read_only(root: Path) -> None:
    """Make every mount below `root` read-only.

    They are all done in one pass, since hiding one file of a library takes hundreds of mounts.
    """
    for point in _mount_points():
        if point.startswith(f"{root}/"):
            # A user namespace may not clear these flags, so they are repeated.
            locked_flags = os.statvfs(point).f_flag & (MS_NODEV | MS_NOEXEC)
            _mount(None, point, None, _REMOUNT_READ_ONLY | locked_flags)


def _mount_points() -> list[str]:
    """Return the path of every mount. It is the fifth field in mountinfo, and has octal escapes there."""
    escaped_points = re.findall(r"(?m)^(?:\S+ ){4}(\S+)", Path("/proc/self/mountinfo").read_text())
    return [re.sub(r"\\(\d{3})", lambda escape: chr(int(escape[1], 8)), point) for point in escaped_points]


def mount_scratch(size: int, files: int, folder: Path = SCRATCH) -> None:
    """Mount an empty scratch folder in memory, with room for this many bytes and files."""
    _mount("tmpfs", folder, "tmpfs", MS_NOSUID | MS_NODEV, f"size={size},nr_inodes={files},mode=700")


def mount_scratch_over_fixtures(size: int, files: int) -> bool:
    """Mount a scratch folder through which the fixtures show, and return whether this machine could."""
    # An overlay keeps its notes in extended attributes, which a tmpfs has only from this version on.
    if _kernel_version() < (6, 6):
        return False
    mount_scratch(size, files, LAYERS)
    work = LAYERS / "work"
    work.mkdir()
    WRITTEN.mkdir(mode=0o700)
    options = f"lowerdir={FIXTURES},upperdir={WRITTEN},workdir={work},userxattr"
    try:
        _mount("overlay", SCRATCH, "overlay", MS_NOSUID | MS_NODEV, options)
    except OSError:
        unmount(LAYERS)
        return False
    return True


def mount_terminals() -> None:
    """Let programs make terminals of their own. None of the user's is among them."""
    _mount("devpts", TERMINALS, "devpts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=666,max=64")


def mount_file(source: Path, target: Path) -> None:
    """Make a file appear at `target`, where it cannot be removed or renamed. A read-only file stays so."""
    target.touch()
    _mount(source, target, None, MS_BIND)


def mount_tmp(folder: Path) -> None:
    """Make a new folder serve as /tmp. Whatever may be read in the real /tmp stays there, read-only."""
    folder.mkdir()
    with chdir(TMP):  # Relative names go on leading to the old /tmp once it is covered.
        _mount(folder, TMP, None, MS_BIND)
        for entry in Path().iterdir():
            if entry.is_symlink():
                (TMP / entry).symlink_to(entry.readlink())
            else:
                _bind(entry, TMP / entry)


def cover(paths: Iterable[Path]) -> None:
    """Make these files and folders look empty to this process and its descendants, and to no other."""
    libc.call("unshare", libc.CLONE_NEWNS)
    for path in paths:
        if path.is_dir():
            _mount("tmpfs", path, "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV)
        else:
            _mount(os.devnull, path, None, MS_BIND)


def unmount(folder: Path) -> None:
    libc.call("umount2", bytes(folder), _MNT_DETACH)


def _mount(
    source: Path | str | None, target: Path | str, file_system: str | None, flags: int, options: str = ""
) -> None:
    names = [None if name is None else os.fsencode(name) for name in (source, target, file_system)]
    libc.call("mount", *names, flags, options.encode() or None)
