"""A seccomp filter against the system calls that get round the other guards, or that those do not cover.

pyseccomp is imported where it is used, because that import fails on a machine with no libseccomp.
"""

import ctypes
import errno
import socket
import struct
import tempfile
from collections.abc import Collection
from functools import cache
from typing import Any

from evolve.evaluators.sandbox import libc

# These fail as if the kernel did not have them, so that a library falls back on another way.
_UNKNOWN = (
    "io_uring_setup bpf perf_event_open userfaultfd keyctl add_key request_key open_by_handle_at syslog "
    "ptrace process_vm_readv process_vm_writev pidfd_getfd unshare setns clone3 "
    "memfd_create memfd_secret shmget msgget semget mq_open"  # These take memory that the watch cannot see.
)
# Without namespaces, these would reach the user's processes and files.
_REFUSED_WITHOUT_NAMESPACES = (
    "shmat shmctl msgsnd msgrcv msgctl semop semtimedop semctl mq_unlink ioprio_set truncate fanotify_mark"
)
# Without namespaces, a process may use these only on itself, which it names by the id 0.
_ONLY_ON_SELF_WITHOUT_NAMESPACES = (
    "sched_setaffinity sched_setscheduler sched_setparam sched_setattr migrate_pages move_pages"
)
# Landlock does not guard a file's metadata, so without namespaces these do nothing. They report success,
# so that `shutil.copy` works. setsid and setpgid do the same, because the process group is what gets killed.
_IGNORED_WITHOUT_NAMESPACES = (
    "chmod fchmod fchmodat chown fchown lchown fchownat utime utimes futimesat utimensat setxattr lsetxattr "
    "fsetxattr removexattr lremovexattr fremovexattr setsid setpgid"
)
# These are ignored too. An older libseccomp cannot name them, so they go by their numbers.
_FCHMODAT2 = 452
_SETXATTRAT = 463
_REMOVEXATTRAT = 466
_FILE_SETATTR = 469
_IGNORED_BY_NUMBER = (_FCHMODAT2, _SETXATTRAT, _REMOVEXATTRAT, _FILE_SETATTR)
_CHMOD_CALLS = ("chmod", "fchmod", "fchmodat", _FCHMODAT2)
# The first argument of each of these is the id of the process or thread that is to get a signal.
SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")

_F_SETOWN = 8
_F_SETOWN_EX = 15
_FIOSETOWN = 0x8901
_SIOCSPGRP = 0x8902
_FS_IOC_SETFLAGS = 0x40086602
_FS_IOC_FSSETXATTR = 0x401C5820
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_SECCOMP_MODE_FILTER = 2
_SECCOMP_SET_MODE_FILTER = 1
_SECCOMP_FILTER_FLAG_NEW_LISTENER = 8
_SECCOMP_RET_USER_NOTIF = 0x7FC00000  # This action passes the call to the filter's listener.
_LOW_32_BITS = 0xFFFFFFFF  # The kernel reads only these bits of a 32-bit argument.
_INSTRUCTION_BYTES = 8


@cache
def compile_filter(
    isolated: bool, socket_files_guarded: bool, *, gpu: bool, network: bool, proxy_chmod: bool = False
) -> bytes:
    """Return the filter as a BPF program. Without libseccomp, raise ImportError, RuntimeError or OSError.

    `isolated` says that the candidate is in namespaces, and `socket_files_guarded` that Landlock keeps it
    from the user's socket files. With `proxy_chmod`, chmod waits for whoever holds the filter's listener.
    """
    from pyseccomp import ALLOW, MASKED_EQ, Arg, SyscallFilter

    rules = SyscallFilter(ALLOW)
    _add_common_rules(rules, allow_memfd=gpu)  # The CUDA driver does not start without memfd files.
    _limit_socket_families(rules, network)
    if not isolated:
        _add_rules_in_place_of_namespaces(rules, _CHMOD_CALLS if proxy_chmod else ())
        _refuse(rules, "inotify_add_watch")
        # A process that is not dumpable would hide its open files from the watch.
        _refuse(rules, "prctl", Arg(0, MASKED_EQ, _LOW_32_BITS, _PR_SET_DUMPABLE))
        if not socket_files_guarded:
            _guard_socket_files(rules, gpu)
    return _export(rules)


def compile_agent_filter(
    isolated: bool, *, unix_sockets: bool, network: bool, proxy_metadata: bool, proxy_signals: bool
) -> bytes:
    """Return the filter for an agent, which may also watch files, make memfd files and forbid core dumps.

    Without `unix_sockets`, it can make only connected pairs of them, which can reach no other socket.
    With `proxy_metadata`, a change to a file's mode or times waits for whoever holds the filter's listener.
    With `proxy_signals`, so does a call that sends a signal.
    """
    from pyseccomp import ALLOW, EQ, MASKED_EQ, Arg, SyscallFilter

    rules = SyscallFilter(ALLOW)
    _add_common_rules(rules, allow_memfd=True)
    _limit_socket_families(rules, network)
    if not isolated:
        _add_rules_in_place_of_namespaces(rules, (*_CHMOD_CALLS, "utimensat") if proxy_metadata else ())
    if proxy_signals:
        _proxy_signals(rules)
    if not unix_sockets:
        _refuse(rules, "socket", Arg(0, EQ, socket.AF_UNIX))
        _refuse(rules, "socketpair", Arg(1, MASKED_EQ, socket.SOCK_DGRAM, socket.SOCK_DGRAM))
    return _export(rules)


def _proxy_signals(rules: Any) -> None:
    """Pass on the calls that signal a process by its id, and refuse the other ways to send a signal."""
    from pyseccomp import ERRNO, MASKED_EQ, Arg

    for call in SIGNAL_CALLS:
        rules.add_rule(_SECCOMP_RET_USER_NOTIF, call)
    for call in ("pidfd_open", "pidfd_send_signal"):
        rules.add_rule(ERRNO(errno.ENOSYS), call)
    # The owner of a descriptor is sent a signal whenever the descriptor is ready.
    for request in (_F_SETOWN, _F_SETOWN_EX):
        _refuse(rules, "fcntl", Arg(1, MASKED_EQ, _LOW_32_BITS, request))
    for request in (_FIOSETOWN, _SIOCSPGRP):
        _refuse(rules, "ioctl", Arg(1, MASKED_EQ, _LOW_32_BITS, request))


def _export(rules: Any) -> bytes:
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def _refuse(rules: Any, call: str, *conditions: Any) -> None:
    """Make the call fail as not permitted whenever its arguments meet all of the conditions."""
    from pyseccomp import ERRNO

    rules.add_rule(ERRNO(errno.EPERM), call, *conditions)


def _add_common_rules(rules: Any, allow_memfd: bool) -> None:
    """Add the rules that every sandbox needs."""
    from pyseccomp import ERRNO, MASKED_EQ, NE, Arg

    for call in _UNKNOWN.split():
        if allow_memfd and call == "memfd_create":
            continue
        rules.add_rule(ERRNO(errno.ENOSYS), call)
    _refuse(rules, "clone", Arg(0, MASKED_EQ, libc.CLONE_NEWUSER, libc.CLONE_NEWUSER))
    _refuse(rules, "prlimit64", Arg(0, NE, 0))  # The id 0 means the caller itself.


def _limit_socket_families(rules: Any, network: bool) -> None:
    """Allow only Unix sockets or, with a `network`, also IPv4, IPv6 and netlink sockets.

    These families end at the network namespace. Others, such as AF_VSOCK, need not.
    """
    from pyseccomp import EQ, GT, NE, Arg

    _refuse(rules, "socketpair", Arg(0, NE, socket.AF_UNIX))
    if not network:
        _refuse(rules, "socket", Arg(0, NE, socket.AF_UNIX))
        return
    for family in range(socket.AF_NETLINK):
        if family not in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6):
            _refuse(rules, "socket", Arg(0, EQ, family))
    _refuse(rules, "socket", Arg(0, GT, socket.AF_NETLINK))


def _add_rules_in_place_of_namespaces(rules: Any, proxied: Collection[str | int]) -> None:
    """Keep a process with no namespaces from the user's processes and files. Pass on the `proxied` calls."""
    from pyseccomp import ERRNO, MASKED_EQ, NE, Arg

    for name in _REFUSED_WITHOUT_NAMESPACES.split():
        _refuse(rules, name)
    for name in _ONLY_ON_SELF_WITHOUT_NAMESPACES.split():
        _refuse(rules, name, Arg(0, NE, 0))
    # setpriority means the caller itself only if its first two arguments are both 0.
    _refuse(rules, "setpriority", Arg(0, NE, 0))
    _refuse(rules, "setpriority", Arg(1, NE, 0))
    for call in (*_IGNORED_WITHOUT_NAMESPACES.split(), *_IGNORED_BY_NUMBER):
        if call in proxied:
            rules.add_rule(_SECCOMP_RET_USER_NOTIF, call)
        else:
            rules.add_rule(ERRNO(0), call)
    for request in (_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR):
        _refuse(rules, "ioctl", Arg(1, MASKED_EQ, _LOW_32_BITS, request))
    # fallocate could fill a disk between two of the watch's checks.
    rules.add_rule(ERRNO(errno.EOPNOTSUPP), "fallocate")


def _guard_socket_files(rules: Any, gpu: bool) -> None:
    """Keep a candidate from the user's socket files, where neither namespaces nor Landlock do."""
    from pyseccomp import ERRNO, MASKED_EQ, Arg

    if gpu:
        # The CUDA driver looks for a socket of its multi-process service, and must be told there is none.
        rules.add_rule(ERRNO(errno.ENOENT), "connect")
    else:
        _refuse(rules, "connect")
    # A datagram can be sent without connect. The bit of SOCK_DGRAM is set in SOCK_RAW too.
    for call in ("socket", "socketpair"):
        _refuse(rules, call, Arg(1, MASKED_EQ, socket.SOCK_DGRAM, socket.SOCK_DGRAM))


def call_number(name: str) -> int:
    """Return the number that a system call has on this machine."""
    from pyseccomp import Arch, resolve_syscall

    return int(resolve_syscall(Arch.NATIVE, name))


def load(program: bytes) -> None:
    """Apply a compiled filter to this process and its descendants, for good."""
    libc.call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _program_header(program), 0, 0)


def load_with_listener(program: bytes) -> int:
    """Apply a filter that was compiled with `proxy_chmod`, and return the descriptor of its listener."""
    flags = _SECCOMP_FILTER_FLAG_NEW_LISTENER
    return libc.call(
        "syscall", call_number("seccomp"), _SECCOMP_SET_MODE_FILTER, flags, _program_header(program)
    )


def _program_header(program: bytes) -> bytes:
    """Return the kernel's `struct sock_fprog`. It points into `program`, which the caller keeps alive."""
    address = bytes(ctypes.c_char_p(program))
    return struct.pack("H0P", len(program) // _INSTRUCTION_BYTES) + address
