"""MySQL, with the row-based binary log that Debezium reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pymysql
from pymysql.constants import CLIENT

from devstack import tools
from devstack.folders import remove, write_private
from devstack.ports import HOST
from devstack.server import Server

if TYPE_CHECKING:
    from pymysql.cursors import Cursor


class MySQL(Server):
    host = HOST
    user = "root"

    @property
    def password(self) -> str:
        return self.memory.secret(self.user)

    def connect(self, database: str | None = None) -> "pymysql.Connection[Cursor]":
        """A connection that commits each statement, and takes several in one call."""
        return pymysql.connect(
            host=HOST,
            port=self.port,
            user=self.user,
            password=self.password,
            database=database,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
        )

    def execute(self, script: str, database: str | None = None) -> None:
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(script)
            while cursor.nextset():
                pass

    def prepare(self) -> Sequence[str | Path]:
        mysqld: list[str | Path] = [
            tools.environment("mysql") / "bin" / "mysqld",
            "--no-defaults",
            "--user=root",  # Lets root start it. For any other user it changes nothing.
            f"--datadir={self.data}",
        ]
        initialised = self.folder / "initialised"
        if not initialised.exists():
            remove(self.data)
            script = write_private(
                self.folder / "init.sql",
                f"ALTER USER root@localhost IDENTIFIED BY '{self.password}';\n",
            )
            self.initialise([*mysqld, "--initialize-insecure", f"--init-file={script}"])
            initialised.touch()
        return [
            *mysqld,
            f"--bind-address={HOST}",
            f"--port={self.port}",
            "--socket=mysql.sock",  # Inside the data folder: a full path could be too long.
            "--mysqlx=OFF",
            "--performance-schema=OFF",
            "--gtid-mode=ON",
            "--enforce-gtid-consistency=ON",
        ]

    def answers(self) -> bool:
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True
