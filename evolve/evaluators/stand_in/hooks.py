"""Put stand-ins in place of the program's files, and make each of the evaluator's processes ready for them.

The file on disk is the stand-in, so however the evaluator imports or starts it, the program's own code does
not run here. Only `open` gives the real text, and `running_text.py` watches what becomes of that.
"""

import _posixsubprocess
import builtins
import fcntl
import functools
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import tokenize
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any

from evolve.evaluators.stand_in import arrangement as arrangements
from evolve.evaluators.stand_in.arrangement import Arrangement
from evolve.evaluators.stand_in.running_text import LOADER, RUNS_A_REPLY, TextWatch

if TYPE_CHECKING:  # These import NumPy, which a subprocess that never loads the program can do without.
    from evolve.evaluators.stand_in.link import Link

_LOWEST_DESCRIPTOR = 100  # Shell scripts use the low numbers as they please.
_STARTS_A_PROCESS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_READING_MODES = ("r", "rt", "rb", "tr", "br")
# These are the places of two arguments of `fork_exec`, through which Python starts every subprocess.
_KEPT_DESCRIPTORS = 3
_ENVIRONMENT = 5


def plant_stand_ins(
    link: int, scratch: str, modules: str, program: str, own_code: Mapping[str, bytes], terms: dict[str, Any]
) -> None:
    """Replace the Python files of the program, which is a file or a folder, and install the hooks here.

    `own_code` is a copy of this package, for the evaluator's subprocesses. `terms` go into the Arrangement.
    """
    descriptor = fcntl.fcntl(link, fcntl.F_DUPFD, _LOWEST_DESCRIPTOR)
    with socket.socket(fileno=link) as host:
        socket.send_fds(host, [b"!"], [1])
    names = terms.pop("files")
    files = [os.path.join(program, name) for name in names] if os.path.isdir(program) else [program]
    sources = {file: Path(file).read_text(encoding="utf-8") for file in files}
    originals = [path for path in _files_and_links(scratch, modules) if path not in sources]
    added = [file for name, file in zip(names, files, strict=True) if name not in terms["seed"]]
    arrangement = Arrangement(scratch, modules, descriptor, sources, added, originals, **terms)

    hooks = f"from {__name__} import installed\n\nhooks = installed({modules!r})\n"
    written = {
        arrangements.FILE_NAME: json.dumps(vars(arrangement)),
        f"{LOADER}.py": hooks,
        "sitecustomize.py": f"{hooks}hooks.begin_process()\n",
    }
    for number, (file, source) in enumerate(sources.items()):
        if file.endswith(".py"):
            written[f"text/{number}"] = source
            Path(file).write_bytes(_stand_in(modules, number, source))
        else:
            arrangement.mark_text_as_read()
    for name, data in {**own_code, **{name: text.encode() for name, text in written.items()}}.items():
        Path(modules, name).parent.mkdir(parents=True, exist_ok=True)
        Path(modules, name).write_bytes(data)
    installed(modules)


def _files_and_links(scratch: str, left_out: str) -> list[str]:
    found = []
    for folder, subfolders, names in os.walk(scratch):
        paths = [os.path.join(folder, name) for name in subfolders]
        found += [os.path.join(folder, name) for name in names] + list(filter(os.path.islink, paths))
        # The scratch folder also holds /tmp, where the user's libraries may be.
        subfolders[:] = [name for name in subfolders if name != ".tmp" and f"{folder}/{name}" != left_out]
    return found


def _stand_in(modules: str, number: int, source: str) -> bytes:
    """Return a stand-in's content. The program follows as comments, for tools such as grep to find."""
    line = (
        f"__import__('sys').path.append({modules!r}); __import__({LOADER!r}).hooks.run(globals(), {number})"
    )
    return "\n#".join([line, *re.split(r"\r\n|\r|\n", source)]).encode()


@functools.cache
def installed(modules: str) -> "Hooks":
    """Return this process's hooks, which are installed the first time."""
    return Hooks(Arrangement.read(modules))


class Hooks:
    """What changes in one of the evaluator's processes, so that the stand-in passes for the program."""

    def __init__(self, arrangement: Arrangement) -> None:
        self._arrangement = arrangement
        self._link: Link | None = None
        self._lock = threading.Lock()
        self._watch = TextWatch(arrangement, lambda: self._link.texts_received if self._link else set())
        # For the content of each stand-in, this has the path of the program's real text.
        self._texts = {
            _stand_in(arrangement.modules, number, source): f"{arrangement.modules}/text/{number}"
            for number, source in enumerate(arrangement.sources.values())
        }
        self._sizes = set(map(len, self._texts))
        self._install_reading()
        self._install_running()
        self._install_starting()
        if arrangement.is_watching:
            sys.addaudithook(self._note_new_process)
            sys.addaudithook(functools.partial(arrangements.note_opened_file, arrangement.scratch, set()))

    def run(self, names: dict[str, Any], number: int) -> None:
        """Do what running the program's file with this number would have done. A stand-in calls this."""
        sys.path.pop()  # The stand-in added the folder in which it found this code.
        path = list(self._arrangement.sources)[number]
        # A file that a child has added could take the place of one of the evaluator's modules.
        if path in self._arrangement.added:
            raise ImportError(f"the evaluator may not load the new file {os.path.basename(path)}")
        self._run_apart(names, path)

    def _run_apart(self, names: dict[str, Any], program: str | CodeType) -> None:
        from evolve.evaluators.stand_in.link import Link
        from evolve.evaluators.stand_in.namespace import Namespace

        self._arrangement.note("loaded")
        with self._lock:
            if self._link is None or self._link.has_ended:
                self._link = Link(self._arrangement)
        try:
            Namespace(self._link, names).fill(program)
        except Exception as error:
            raise error.with_traceback(None) from None

    def begin_process(self) -> None:
        """Finish the start of a subprocess, whose script may be a copy of the program's text."""
        other_folders = [entry for entry in sys.path if entry != self._arrangement.modules]
        hidden = PathFinder.find_spec("sitecustomize", other_folders)
        if hidden and hidden.loader:
            hidden.loader.exec_module(sys.modules["sitecustomize"])
        status: Any = 0
        try:
            code = self._watch.programs_script()
            if code is None:
                return
            self._run_apart({"__name__": "__main__", "__file__": sys.argv[0]}, code)
        except SystemExit as ending:
            status = ending.code
        except BaseException as error:
            print(error, file=sys.stderr, flush=True)
            status = 1
        os._exit(status % 256)

    def _real_text(self, file: Any) -> str | None:
        """Return the path of the program's text, if this file is a stand-in or a copy of one."""
        with suppress(OSError, TypeError, ValueError):
            if not isinstance(file, int) and os.stat(file).st_size in self._sizes:
                with io.FileIO(file) as opened:
                    return self._texts.get(opened.read())
        return None

    def _install_reading(self) -> None:
        real_open = builtins.open
        real_size = os.path.getsize

        @functools.wraps(real_open)
        def open_text(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
            text = self._real_text(file) if mode in _READING_MODES else None
            if text:
                self._arrangement.mark_text_as_read()
                self._arrangement.note("read")
                options["opener"] = lambda _, flags: os.open(text, flags)
            return real_open(file, mode, *arguments, **options)

        vars(builtins)["open"] = vars(io)["open"] = vars(tokenize)["_builtin_open"] = open_text
        vars(shutil)["open"] = real_open  # A copy of a stand-in is to be a stand-in.
        vars(os.path)["getsize"] = lambda file: real_size(self._real_text(file) or file)

    def _install_running(self) -> None:
        real_exec = builtins.exec
        real_eval = builtins.eval

        @functools.wraps(real_exec)
        def run_code(code: Any, /, globals: Any = None, locals: Any = None, **options: Any) -> None:
            caller = sys._getframe(1)
            scopes = _scopes(caller, globals, locals)
            programs = self._watch.programs_code(code, caller)
            if programs is None:
                real_exec(code, *scopes, **options)
            else:
                self._run_apart(scopes[1], programs)

        @functools.wraps(real_eval)
        def evaluate_code(code: Any, /, globals: Any = None, locals: Any = None) -> Any:
            caller = sys._getframe(1)
            self._watch.note_if_evaluated(code, caller)
            return real_eval(code, *_scopes(caller, globals, locals))

        vars(builtins)["exec"] = run_code
        if self._arrangement.is_watching:
            vars(builtins)["eval"] = evaluate_code

    def _install_starting(self) -> None:
        """Have each subprocess inherit the way to the program, and the path by which it finds these hooks."""
        real_fork_exec: Callable[..., int] = _posixsubprocess.fork_exec
        modules = os.fsencode(self._arrangement.modules)

        def fork_exec(*given: Any) -> int:
            arguments = list(given)
            arguments[_KEPT_DESCRIPTORS] = tuple(
                sorted({*given[_KEPT_DESCRIPTORS], self._arrangement.descriptor})
            )
            entries = given[_ENVIRONMENT]
            variables = dict(os.environb if entries is None else (each.split(b"=", 1) for each in entries))
            others = [
                each for each in variables.get(b"PYTHONPATH", b"").split(b":") if each and each != modules
            ]
            variables[b"PYTHONPATH"] = b":".join([modules, *others])
            arguments[_ENVIRONMENT] = [b"=".join(pair) for pair in variables.items()]
            return real_fork_exec(*arguments)

        vars(_posixsubprocess)["fork_exec"] = vars(subprocess)["_fork_exec"] = fork_exec
        vars(subprocess)["_USE_POSIX_SPAWN"] = False

    def _note_new_process(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _STARTS_A_PROCESS:
            return
        self._arrangement.note("process")
        # Text of several lines may be source code, which the evaluator has saved for the process to run.
        if self._link and any("\n" in text for text in self._link.texts_received):
            self._arrangement.note("obstacle", RUNS_A_REPLY)


def _scopes(caller: Any, global_names: Any, local_names: Any) -> tuple[Any, Any]:
    """Return the global and the local names that `exec` or `eval` would use for this caller."""
    if global_names is None:
        return caller.f_globals, caller.f_locals if local_names is None else local_names
    return global_names, global_names if local_names is None else local_names
