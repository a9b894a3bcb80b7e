"""Landlock, by which a process gives up all files but the named ones, and all processes but its own."""

import os
import stat
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from py_landlock import landlock_sys
from py_landlock.abi import ABIVersion, get_supported_fs, get_supported_net, get_supported_scope
from py_landlock.errors import LandlockError
from py_landlock.flags import AccessFs

GUARDS_OTHER_PROCESSES = 6  # From this version on, Landlock guards signals and abstract sockets.
GUARDS_SOCKET_FILES = 9  # From this version on, Landlock guards connections to a socket file.

_RESOLVE_UNIX = 1 << 16  # The right to connect to a socket file is newer than py-landlock.
_LIST = int(AccessFs.READ_DIR)
_READ = int(AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE)
# Only these rights can be given for a path that is not a folder.
_FILE_RIGHTS = int(
    AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.EXECUTE | AccessFs.TRUNCATE | AccessFs.IOCTL_DEV
)


@cache
def version() -> int:
    """Return the version of the kernel's Landlock interface, or 0 if there is none."""
    try:
        return landlock_sys.get_abi_version()
    except LandlockError:
        return 0


class Rules:
    """The paths to which a process can limit itself. They are worked out once, for any number of forks."""

    def __init__(
        self,
        abi: int,
        *,
        read: Iterable[Path],
        list_only: Iterable[Path],
        write: Iterable[Path],
        network: bool,
    ) -> None:
        """`abi` is the version of Landlock to use. If `network` is true, the network is left unrestricted."""
        abi = ABIVersion(abi)
        all_rights = int(get_supported_fs(abi))
        if abi >= GUARDS_SOCKET_FILES:
            all_rights |= _RESOLVE_UNIX
        network_rights = 0 if network else get_supported_net(abi)
        # A ruleset denies every right that it names, except where a rule allows it.
        self._denied = landlock_sys.RulesetAttr(all_rights, network_rights, get_supported_scope(abi))
        self._rights = [(str(path), _READ) for path in read]
        self._rights += [(str(path), _LIST) for path in list_only]
        self._rights += [(str(path), all_rights) for path in write]

    def apply(self) -> None:
        """Limit this process and its descendants to the paths, for good."""
        ruleset = landlock_sys.create_ruleset(self._denied)
        for path, rights in self._rights:
            _allow(ruleset, path, rights)
        landlock_sys.restrict_self(ruleset, None)
        os.close(ruleset)


def _allow(ruleset: landlock_sys.RulesetFd, path: str, rights: int) -> None:
    """Add a rule that gives these rights on the path and on all that lies below it."""
    try:
        handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError):
        return
    mode = os.fstat(handle).st_mode
    if not stat.S_ISLNK(mode):  # A link needs no rule, since it is as readable as what it points to.
        allowed = rights if stat.S_ISDIR(mode) else rights & _FILE_RIGHTS
        landlock_sys.add_rule(ruleset, landlock_sys.PathBeneathAttr(allowed, handle))
    os.close(handle)
