"""The few Linux calls that Python 3.11 has no function for, and their constants under Linux's names."""

import ctypes
import os
import resource
import signal
import struct
from typing import Any

# Each of these flags of `unshare` and `clone` makes a new namespace.
CLONE_NEWNS = 0x20000  # This one is for mounts.
CLONE_NEWIPC = 0x8000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

# These are flags of `mount`.
MS_RDONLY = 1
MS_NOSUID = 2
MS_NODEV = 4
MS_NOEXEC = 8
MS_REMOUNT = 32
MS_BIND = 4096
MS_REC = 16384
MS_PRIVATE = 1 << 18
MS_SLAVE = 1 << 19

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_SIGKILL = int(signal.SIGKILL)
_OWN_CAPABILITIES = struct.pack("II", 0x20080522, 0)  # This is version 3 of the header, for this process.
_NO_CAPABILITIES = bytes(24)
_SMALL_FILE_BYTES = 4096

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: Any) -> int:
    """Call the C function `name` and return its result. Raise OSError if it fails."""
    c_arguments = [ctypes.c_ulong(value) if isinstance(value, int) else value for value in arguments]
    result = getattr(_libc, name)(*c_arguments)
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return int(result)


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent ends."""
    call("prctl", _PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent ends."""
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def drop_privileges() -> None:
    """Give up every capability for good. With no_new_privs, not even root gets one back from exec."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("capset", _OWN_CAPABILITIES, _NO_CAPABILITIES)


def enter_user_namespace(other_namespaces: int) -> None:
    """Make a user namespace in which this user and group keep their ids, and the other namespaces with it."""
    user = os.geteuid()
    group = os.getegid()
    call("unshare", CLONE_NEWUSER | other_namespaces)
    write_setting("/proc/self/setgroups", "deny")
    write_setting("/proc/self/uid_map", f"{user} {user} 1")
    write_setting("/proc/self/gid_map", f"{group} {group} 1")


def read_fields(file: str) -> list[bytes]:
    """Return the words of a short file in /proc. In a new fork, `open` would take several times as long."""
    descriptor = os.open(file, os.O_RDONLY)
    try:
        return os.read(descriptor, _SMALL_FILE_BYTES).split()
    finally:
        os.close(descriptor)


def write_setting(file: str, value: str) -> None:
    """Write a value to a file in /proc. In a new fork, `open` would take several times as long."""
    descriptor = os.open(file, os.O_WRONLY)
    try:
        os.write(descriptor, value.encode())
    finally:
        os.close(descriptor)


def cap(kind: int, most: int) -> None:
    """Lower both the soft and the hard limit on a resource to `most`, or to the hard limit if it is less."""
    _, hard_limit = resource.getrlimit(kind)
    if hard_limit != resource.RLIM_INFINITY:
        most = min(most, hard_limit)
    resource.setrlimit(kind, (most, most))


def running_tasks() -> int:
    """Return how many processes and threads this machine has now."""
    runnable_and_total = read_fields("/proc/loadavg")[3]  # It reads like "2/481".
    return int(runnable_and_total.split(b"/")[1])
