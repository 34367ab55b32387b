"""Installs the servers' programs into .tools, each at its first use."""

import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from devstack.console import StackError, progress
from devstack.folders import LOCAL, TOOLS, locked, make_reachable, remove

COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def install_servers() -> None:
    for name in ("java", "postgres", "redis", "mysql", "mongo", "seaweedfs"):
        environment(name)
    for folder in sorted((LOCAL / "jars").glob("*/")):
        jars(folder.name)


def environment(name: str) -> Path:
    """The prefix that holds environments/<name>.yml."""
    pins = LOCAL / "environments" / f"{name}.yml"

    def install(prefix: Path) -> None:
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if conda is None:
            raise StackError("No conda tool found: install micromamba (or mamba or conda).")
        if name == "postgres":  # The one program that root leaves to another user.
            prefix = make_reachable(prefix)
        # The conda tools share one package cache, and do not all wait for each other.
        with locked(TOOLS / "conda.lock"):
            _run([conda, "env", "create", "--quiet", "--yes", "--prefix", prefix, "--file", pins])

    return _installed(TOOLS / name, pins, install).resolve()


def java_home() -> Path:
    return environment("java") / "lib" / "jvm"


def jars(name: str) -> Path:
    """The folder that holds the jars of jars/<name>/pom.xml."""
    pom = LOCAL / "jars" / name / "pom.xml"

    def install(folder: Path) -> None:
        maven = environment("java") / "bin" / "mvn"
        with tempfile.TemporaryDirectory() as scratch, locked(TOOLS / "maven.lock"):
            options = [os.environ.get("MAVEN_OPTS", ""), *_trust_options(Path(scratch))]
            copy = shutil.copy(pom, scratch)  # Maven writes beside the pom.
            goal = [COPY_JARS, "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
            _run(
                [maven, "--batch-mode", "--quiet", "--file", copy, *goal],
                {"JAVA_HOME": str(java_home()), "MAVEN_OPTS": " ".join(options)},
            )

    return _installed(TOOLS / "jars" / name, pom, install)


def _installed(folder: Path, pins: Path, install: Callable[[Path], None]) -> Path:
    """Install once per version of the pins. An interrupted install starts again from nothing."""
    stamp = folder / ".installed"
    with locked(folder.with_suffix(".lock")):
        if not stamp.exists() or stamp.read_text() != pins.read_text():
            progress(f"Installing {folder.relative_to(TOOLS.parent)}")
            remove(folder)
            install(folder)
            stamp.write_text(pins.read_text())
    return folder


def _trust_options(scratch: Path) -> list[str]:
    """Make Java honour SSL_CERT_FILE as other programs do, for a company's proxy or mirror."""
    bundle = os.environ.get("SSL_CERT_FILE")
    if not bundle:
        return []
    with warnings.catch_warnings(action="ignore"):  # Some old public roots have serial number 0.
        trusted = x509.load_pem_x509_certificates(Path(bundle).read_bytes())
    certificates = [pkcs12.PKCS12Certificate(c, str(n).encode()) for n, c in enumerate(trusted)]
    store = scratch / "trust.p12"
    store.write_bytes(
        pkcs12.serialize_java_truststore(certificates, BestAvailableEncryption(b"public"))
    )
    return [f"-Djavax.net.ssl.trustStore={store}", "-Djavax.net.ssl.trustStorePassword=public"]


def _run(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    done = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        umask=0o022,
    )
    if done.returncode:
        raise StackError(
            f"{done.stdout[-3000:]}\n{Path(command[0]).name} could not install this: "
            "check the network and the free disk space, then run the command again."
        )
