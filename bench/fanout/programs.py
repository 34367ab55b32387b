"""Installs the peers that are not Python packages into .tools, each at its first use."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from devstack import tools
from devstack.console import progress
from devstack.folders import TOOLS, locked

CENTRIFUGO = "github.com/centrifugal/centrifugo/v6@v6.9.1"
NCHAN_MODULE = "usr/lib/nginx/modules/ngx_nchan_module.so"


def centrifugo() -> Path:
    folder = TOOLS / f"centrifugo-{CENTRIFUGO.partition('@')[2]}"
    with locked(TOOLS / "centrifugo.lock"):
        if not (folder / "centrifugo").exists():
            go = tools.environment("go") / "bin" / "go"
            progress("Building Centrifugo, which takes a few minutes")
            inherited = {name: value for name, value in os.environ.items() if name != "GOROOT"}
            build = {"GOBIN": str(folder), "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
            subprocess.run([go, "install", CENTRIFUGO], env=inherited | build, check=True)
    return folder / "centrifugo"


def nchan() -> Path | None:
    """Debian's nginx and Nchan module, unpacked and not installed; None if apt has neither."""
    folder = TOOLS / "nchan"
    with locked(TOOLS / "nchan.lock"), tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        if not folder.exists():
            download = ["apt-get", "download", "nginx", "libnginx-mod-nchan"]
            if not shutil.which("apt-get") or subprocess.run(download, cwd=scratch).returncode:
                progress("Nchan is left out: it comes from apt, with up-to-date package lists")
                return None
            unpacked = Path(scratch) / "root"
            for package in Path(scratch).glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", package, unpacked], check=True)
            # The module insists on a folder under /var, whatever the configuration says. A relative
            # name of the same length in our copy keeps it inside the run's own folder.
            module = unpacked / NCHAN_MODULE
            module.write_bytes(
                module.read_bytes().replace(b"/var/lib/nginx/body", b"nchan-message-files")
            )
            unpacked.rename(folder)
    return folder
