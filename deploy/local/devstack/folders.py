"""Where the stack keeps things, and how several processes share those places."""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOCAL = Path(__file__).resolve().parents[1]
ROOT = LOCAL.parents[1]
TOOLS = ROOT / ".tools"
RUN = ROOT / ".run"
PRIVATE = RUN / "private"  # What belongs to one test, and goes with it.
DEFINITIONS = ROOT / "deploy" / "helm" / "aftercommit" / "files"

_OUTSIDE_PREFIX = "aftercommit-outside-"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other processes and threads. The lock ends with its holder, even after a crash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write_private(path: Path, text: str) -> Path:
    """Replace a file in one step, readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(text)
    return Path(file.name).replace(path)


def make_reachable(path: Path) -> Path:
    """Where to create `path` so that an unprivileged user can get to it.

    Under root, a clone in a closed folder such as /root is out of that user's reach. The closed
    folder stays closed: `path` becomes a link to a place in /var/tmp.
    """
    if os.geteuid() != 0 or all(p.stat().st_mode & stat.S_IXOTH for p in path.parents):
        return path
    outside = Path(tempfile.mkdtemp(prefix=_OUTSIDE_PREFIX, dir="/var/tmp"))
    outside.chmod(0o755)
    path.symlink_to(outside / path.name)
    return outside / path.name


def remove(path: Path) -> None:
    """Delete a folder, and what `make_reachable` put outside for it."""
    if path.is_symlink():
        outside = path.readlink().parent
        if outside.name.startswith(_OUTSIDE_PREFIX) and outside.exists():
            shutil.rmtree(outside)
        path.unlink()
    elif path.exists():
        for link in [inner for inner in path.rglob("data") if inner.is_symlink()]:
            remove(link)
        shutil.rmtree(path)
