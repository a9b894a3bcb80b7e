"""Take over `load_inline`, with which a program builds CUDA C++.

With no GPU the sources are only compiled, for an H100. On a GPU they are built and loaded as usual, and each
call of one of their functions counts as a launch.
"""

import hashlib
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from kernel_gaps import NeedsGpu
from kernel_launches import Launches, Resources, Unlaunchable

# A call of one of these would reach a library's kernels without passing an operator that can be traced.
_LIBRARY_CALL = re.compile(r"\b(?:(?:cublas|cudnn|cufft|cusolver|cusparse)[A-Z]\w*(?=\s*\()|at::native::\w+)")
_ARCHITECTURE_FLAG = re.compile(r"(?:^| )(?:-arch|-code|-gencode|--gpu-\w+|--generate-code)[ =]\S+")
# This is what `ptxas -v` says of one kernel.
_PTXAS_REPORT = re.compile(
    r"Compiling entry function '(?P<name>\w+)'.*?Function properties for (?P=name)\s+"
    r"(?P<stack>\d+) bytes stack frame.*?Used (?P<registers>\d+) registers"
    r"(?:[^\n]*?(?P<shared>\d+) bytes smem)?",
    re.DOTALL,
)
_MOST_ERROR_LINES = 30
_STDOUT = 1


class Extensions:
    """The extensions that one program builds.

    Attributes:
        logs: What the compilers printed, for each extension.
        built: The library and the log of each extension, by a digest of its sources and options. The scorer
            hands these back to later runs of the same program, which saves a minute of the GPU's time.
    """

    def __init__(self, mode: str, launches: Launches, allows_libraries: bool, built: dict[str, Any]) -> None:
        from torch.utils import cpp_extension

        self.logs: list[str] = []
        self.built = built
        self._mode = mode
        self._launches = launches
        self._allows_libraries = allows_libraries
        self._torch = cpp_extension
        self._torchs_load_inline = cpp_extension.load_inline
        cpp_extension.load_inline = self._load_inline

    def resources(self) -> list[Resources]:
        """Return the resources of every kernel that has been compiled."""
        return [
            Resources(_demangled(name), int(registers), int(stack), int(shared or 0))
            for name, stack, registers, shared in _PTXAS_REPORT.findall("".join(self.logs))
        ]

    def _load_inline(self, *args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(self._torchs_load_inline).bind(*args, **kwargs)
        bound.apply_defaults()
        options = bound.arguments
        library_call = _LIBRARY_CALL.search(f"{options['cpp_sources']} {options['cuda_sources']}")
        if library_call and not self._allows_libraries:
            raise Unlaunchable(f"The C++ calls {library_call[0]}; compute in kernels of your own.")
        if self._mode == "native":
            return self._load(options)
        self.logs.append(self._compile(options) if self._mode == "compile" else "")
        if not options["is_python_module"]:  # The program will now look for operators that do not exist.
            _refuse_to_run()
        return _OnlyCompiled()

    def _compile(self, options: dict[str, Any]) -> str:
        """Compile the CUDA for an H100 and check the C++, with torch's flags. Return what was printed."""
        includes = [*(options["extra_include_paths"] or ()), *self._torch.include_paths()]
        includes.append(sysconfig.get_path("include"))
        if options["cuda_sources"]:
            includes.append(_toolkit() / "include")
        common = [f"-DTORCH_EXTENSION_NAME={options['name']}", "-DTORCH_API_INCLUDE_EXTENSION_H"]
        if not torch.version.cuda:  # Such a build has the headers for CUDA, apart from this generated one.
            common.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
        for folder in includes:
            common += ["-isystem", str(folder)]

        log = ""
        for source in reversed(self._write_sources(options)):
            if source.endswith(".cu"):
                command = self._nvcc_command(" ".join(options["extra_cuda_cflags"] or ()))
            else:
                flags = shlex.split(" ".join(options["extra_cflags"] or ()))
                command = [*shlex.split(os.environ.get("CXX", "c++")), "-fsyntax-only", "-std=c++20", *flags]
            done = subprocess.run(
                [*command, *common, source], capture_output=True, text=True, errors="replace"
            )
            if done.returncode:
                raise Unlaunchable(f"{options['name']} does not compile for sm_90.\n{_errors(done.stderr)}")
            log += done.stderr
        return log

    def _nvcc_command(self, extra_flags: str) -> list[str]:
        """Return the command that compiles for an H100, whichever architectures the program names."""
        wants_hopper_only = "90a" in extra_flags or "9.0a" in os.environ.get("TORCH_CUDA_ARCH_LIST", "")
        target = "90a" if wants_hopper_only else "90"
        command = [str(_toolkit() / "bin/nvcc"), "-cubin", f"-gencode=arch=compute_{target},code=sm_{target}"]
        command += ["-Xptxas=-v", "-o", "extension.cubin", *self._torch.COMMON_NVCC_FLAGS]
        command += shlex.split(_ARCHITECTURE_FLAG.sub("", extra_flags))
        if "-std" not in extra_flags:
            command.append("-std=c++20")
        if "CC" in os.environ:
            command += ["-ccbin", os.environ["CC"]]
        return command

    def _write_sources(self, options: dict[str, Any]) -> list[str]:
        """Have torch write the files, with its headers and bindings, and stop it before it builds them."""
        build = self._torch._jit_compile
        self._torch._jit_compile = lambda name, sources, *_, **__: sources
        try:
            return list(self._torchs_load_inline(**options | {"use_pch": False}))
        finally:
            self._torch._jit_compile = build

    def _load(self, options: dict[str, Any]) -> Any:
        """Build an extension unless an earlier run has, load it, and count the calls of its functions."""
        name = options["name"]
        digest = hashlib.sha256(repr(options | {"build_directory": None}).encode()).hexdigest()
        folder = Path(tempfile.mkdtemp())
        operators_before = set(torch._C._dispatch_get_all_op_names())
        if digest in self.built:
            file_name, library, log = self.built[digest]
            (folder / file_name).write_bytes(library)
            stem = Path(file_name).stem
            loaded = self._torch._import_module_from_library(stem, str(folder), options["is_python_module"])
        else:
            loaded, log = self._build(options, folder)
            for file in folder.glob(f"{name}*.so"):
                self.built[digest] = (file.name, file.read_bytes(), log)
        self.logs.append(log)

        if options["is_python_module"]:
            for attribute, function in inspect.getmembers(loaded, inspect.isbuiltin):
                setattr(loaded, attribute, self._launches.counted(attribute, function))
        for operator in set(torch._C._dispatch_get_all_op_names()) - operators_before:
            self._count_calls_of_operator(operator)
        return loaded

    def _build(self, options: dict[str, Any], folder: Path) -> tuple[Any, str]:
        """Return what torch's own `load_inline` returns, and what the compilers printed."""
        cuda_flags = [*(options["extra_cuda_cflags"] or ()), "-Xptxas=-v"]
        changes = {"build_directory": str(folder), "verbose": True, "extra_cuda_cflags": cuda_flags}
        log = folder / "log.txt"
        try:
            with _printing_to(log):
                loaded = self._torchs_load_inline(**options | changes | {"use_pch": False})
        except RuntimeError as error:
            raise Unlaunchable(f"{error}\n{_errors(log.read_text(errors='replace'))}") from None
        return loaded, log.read_text(errors="replace")

    def _count_calls_of_operator(self, full_name: str) -> None:
        """Count the calls of an operator that the C++ has registered, such as "mine::add.out"."""
        namespace, _, rest = full_name.partition("::")
        name, _, overload_name = rest.partition(".")
        packet = getattr(getattr(torch.ops, namespace), name)
        overload = getattr(packet, overload_name or "default")
        for callee in (packet, overload):
            callee._op = self._launches.counted(name, callee._op)


class _OnlyCompiled:
    """This stands in for an extension where there is no GPU. It has every function, and runs none."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _refuse_to_run


def _refuse_to_run(*args: Any, **kwargs: Any) -> None:
    raise NeedsGpu("CUDA C++ needs a GPU to run.")


def _toolkit() -> Path:
    """Return the folder of the CUDA toolkit. A build of torch for the CPU does not look for it."""
    nvcc = shutil.which("nvcc")
    found = Path(nvcc).parents[1] if nvcc else None
    folders = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), found, "/usr/local/cuda"]
    for folder in map(Path, filter(None, folders)):
        if (folder / "bin/nvcc").exists() and (folder / "include/cuda_runtime.h").exists():
            return folder
    raise Unlaunchable("CUDA C++ cannot be compiled, since this machine has no nvcc; write Triton.")


def _errors(log: str) -> str:
    """Return a compiler's output from its first error on, with the files under their bare names."""
    lines = re.sub(r"\S*/(cuda\.cu|main\.cpp)", r"\1", log).splitlines()
    first = next((number for number, line in enumerate(lines) if re.search(r"\berror\b", line)), 0)
    return "\n".join(lines[first : first + _MOST_ERROR_LINES])


def _demangled(name: str) -> str:
    """Return a kernel's name as its source has it. The tool comes with the compiler that nvcc needs."""
    return subprocess.check_output(["c++filt", "--no-params", name], text=True).strip()


@contextmanager
def _printing_to(file: Path) -> Iterator[None]:
    """Send what child processes print within the block to a file."""
    saved = os.dup(_STDOUT)
    try:
        with file.open("w") as opened:
            os.dup2(opened.fileno(), _STDOUT)
        yield
    finally:
        os.dup2(saved, _STDOUT)
        os.close(saved)
