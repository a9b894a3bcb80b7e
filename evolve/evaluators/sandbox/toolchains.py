"""Find the compilers that the environment names, since a candidate that is told of them must read them.

Such a compiler may lie beside the user's own files, as in `~/.local`. So only its programs, libraries and
headers are listed.
"""

import glob
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

# A folder that has one of these is where a C compiler is installed. Then the others are its parts.
_COMPILER_SIGNS = ("lib*/gcc", "lib*/clang")
_COMPILER_PARTS = (
    *_COMPILER_SIGNS, "lib", "lib64", "include", "*-linux-gnu",
    "bin/*-linux-gnu-*", "bin/as", "bin/ld", "bin/ld.*", "bin/c++filt",
)  # fmt: skip
_TOOLKIT_PARTS = (
    "include", "lib", "lib64", "nvvm", "targets",
    "bin/nvcc*", "bin/crt", "bin/cudafe++", "bin/fatbinary", "bin/nvlink", "bin/ptxas",
)  # fmt: skip
_USUAL_TOOLKITS = "/usr/local/cuda*"
_SYSTEM_PREFIXES = (Path("/"), Path("/usr"))  # A candidate can read their compilers already.


def named_compilers() -> list[Path]:
    """Return the files of the compilers that CC, CXX and Triton's variables name."""
    paths = []
    for variable in ("CC", "CXX"):
        value = os.environ.get(variable, "")
        for word in {value, *value.split()}:  # A value such as "ccache gcc" names two programs.
            found = shutil.which(word)
            if found and os.path.isabs(found):
                paths.append(Path(found))
                paths += _parts(Path(found).resolve().parent.parent, _COMPILER_SIGNS, _COMPILER_PARTS)
    assembler = Path(os.environ.get("TRITON_PTXAS_PATH", ""))
    if assembler.is_absolute() and assembler.is_file():
        paths.append(assembler)
    library_folder = Path(os.environ.get("TRITON_LIBCUDA_PATH", ""))
    if library_folder.is_absolute():
        paths += _matches(library_folder, ["libcuda.so*"])
    return paths


def cuda_toolkits() -> list[Path]:
    """Return the files of the CUDA toolkit, wherever torch would look for it."""
    paths = [Path(path) for path in glob.glob(_USUAL_TOOLKITS) if os.path.exists(path)]
    nvcc = shutil.which("nvcc")
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), nvcc and Path(nvcc).parent.parent]
    for home in homes:
        if home and os.path.isabs(home):
            paths += _parts(Path(home), ["bin/nvcc"], _TOOLKIT_PARTS)
    return paths


def _parts(prefix: Path, signs: Iterable[str], parts: Iterable[str]) -> list[Path]:
    """Return the parts of a tool in this folder, or none if there is no sign that it is installed there."""
    if prefix in _SYSTEM_PREFIXES or not _matches(prefix, signs):
        return []
    return _matches(prefix, parts)


def _matches(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern) if path.exists()]
