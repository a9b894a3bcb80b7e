"""Unpack and pack the caches of torch.compile and Triton. This runs in the sandbox: see `compiled.py`."""

import io
import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path


class CacheFolder:
    """The folder in which the compilers keep their results. All the ranks of a run share it."""

    def __init__(self, from_seed: bytes, own: bytes) -> None:
        """Point the compilers to the folder, and fill it from these archives. Either may be empty."""
        self._folder = Path(".compiled").absolute()
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self._folder / "inductor")
        os.environ["TRITON_CACHE_DIR"] = str(self._folder / "triton")
        self._unpack(from_seed)
        self._seeds_files = self._files()
        self._unpack(own)
        self._known_files = self._files()
        self._relocate_tritons_indexes()

    def pack(self) -> bytes:
        """Return an archive of the files that are not the seed's. It is empty if nothing new was compiled."""
        files = self._files()
        if files <= self._known_files:
            return b""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for file in sorted(files - self._seeds_files):
                with suppress(FileNotFoundError):  # A compiler's helper may still be tidying up.
                    archive.write(file, file.relative_to(self._folder))
        return packed.getvalue()

    def _unpack(self, packed: bytes) -> None:
        if packed:
            with zipfile.ZipFile(io.BytesIO(packed)) as archive:
                archive.extractall(self._folder)

    def _relocate_tritons_indexes(self) -> None:
        """Point the index of each Triton kernel to the files beside it, or Triton would compile it again.

        An index holds full paths, and without user namespaces every sandbox has another scratch folder.
        """
        for index in self._folder.glob("triton/*/__grp__*.json"):
            names = json.loads(index.read_bytes())["child_paths"]
            paths = {name: str(index.with_name(name)) for name in names}
            index.write_text(json.dumps({"child_paths": paths}))

    def _files(self) -> set[Path]:
        return {path for path in self._folder.rglob("*") if path.is_file() and path.suffix != ".lock"}
