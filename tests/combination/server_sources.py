"""The shop's files on a real OpenSSH, and its table in a real MariaDB."""

import os
import shutil
import time
from collections import defaultdict
from itertools import count
from uuid import uuid4

import pymysql
from combination.source import FIELDS, Source


class SftpSource(Source):
    fixtures = ("openssh",)

    def __init__(self, project, mode, chance, server):
        super().__init__(project, mode, chance)
        self._folder = server.folder / "home" / uuid4().hex
        self.connection = {
            "ConnectionType": "sftp",
            "Host": "127.0.0.1",
            "Port": server.port,
            "User": server.user,
            "PrivateKey": str(server.folder / "user"),
            "HostKey": (server.folder / "ed25519.pub").read_text(),
            "Folder": self._folder.name,
        }
        # SFTP gives whole seconds, so each write gets a second of its own, in the past.
        self._seconds = count(int(time.time()) - 3600)
        self._second_of = defaultdict(self._seconds.__next__)

    def _deliver(self, contents, paths):
        shutil.rmtree(self._folder, ignore_errors=True)
        kept = {path: self._second_of[file.modified] for path, file in paths.items() if self.keeps_times}
        now = next(self._seconds)
        for path, content in contents.items():
            target = self._folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(content)
            os.utime(target, (kept.get(path, now),) * 2)


class MySqlSource(Source):
    """Its collation ignores letter case and final spaces, and its numbers are not stored as they land."""

    fixtures = ("mariadb",)

    def __init__(self, project, mode, chance, server):
        super().__init__(project, mode, chance)
        self._server, self._database = server, f"shop_{uuid4().hex}"
        url = f"{server.url.removesuffix('shop')}{self._database}?ssl-mode=disabled"
        self.connection = {"ConnectionType": "database", "ConnectionString": url}
        types = {"seq": "bigint unsigned", "customer": "int(6) zerofill", "shop": "enum('N', 'S')", "note": "text"}
        columns = ", ".join(f"{name} {types.get(name, 'varchar(40)')}" for name in FIELDS)
        with self._connect() as session, session.cursor() as cursor:
            cursor.execute(f"create database {self._database} charset utf8mb4 collate utf8mb4_general_ci")
            cursor.execute(f"create table {self._database}.t ({columns}, primary key (code))")

    def _connect(self):
        server = self._server
        return pymysql.connect(
            host="127.0.0.1", port=server.port, user="root", password=server.password, ssl_disabled=True
        )

    def _write_database(self):
        values = ", ".join(f"%({name})s" for name in FIELDS)
        with self._connect() as session, session.cursor() as cursor:
            cursor.execute(f"delete from {self._database}.t")
            cursor.executemany(f"insert into {self._database}.t values ({values})", list(self.rows.values()))
            session.commit()
