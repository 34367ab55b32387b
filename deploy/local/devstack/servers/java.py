"""Runs a class of Apache Kafka on the pinned JDK."""

from collections.abc import Mapping
from pathlib import Path

from devstack import tools
from devstack.folders import write_private

LOGGING = Path(__file__).with_name("log4j2.properties")


def java(main_class: str, heap_mib: int) -> list[str | Path]:
    return [
        tools.java_home() / "bin" / "java",
        "-Xms128m",
        f"-Xmx{heap_mib}m",
        "-XX:+UseG1GC",
        "-XX:MaxGCPauseMillis=20",
        "-XX:+ExitOnOutOfMemoryError",
        "-XX:-UsePerfData",
        "-Djava.net.preferIPv4Stack=true",
        f"-Dlog4j2.configurationFile={LOGGING.as_uri()}",
        "-cp",
        tools.jars("kafka") / "*",
        main_class,
    ]


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    """Java reads these files as Latin-1, so other characters (in a path, say) are escaped."""

    def escaped(character: str) -> str:
        if " " <= character <= "~" and character != "\\":
            return character
        return "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")

    lines = (f"{key}={''.join(map(escaped, str(value)))}\n" for key, value in properties.items())
    return write_private(path, "".join(lines))
