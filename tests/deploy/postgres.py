"""Run every export on a real PostgreSQL: `python tests/deploy/postgres.py`.

It needs the server's programs (Debian's `postgresql`, or conda-forge's). It starts a server of its own on the loopback
interface, with a random password and its files in a temporary folder, and removes it at the end.
"""

import io
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from export_cases import CASES, assert_same, awkward, examples, fitted, text_table

from empulse_nb.deploy import to_sql
from empulse_nb.plumbing.checks import UnsupportedError

TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "M": "timestamp", "m": "interval"}


def programs():
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    if not any(found):
        sys.exit("PostgreSQL's initdb was not found. Install the server, or put its programs on the PATH.")
    return Path(next(filter(None, found))).resolve().parent


@contextmanager
def server():
    """A function that runs SQL on a new server, and returns what psql printed."""
    binaries = programs()
    owner = "postgres" if os.geteuid() == 0 else None  # the server does not run as root
    password = secrets.token_hex(16)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    with TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if owner:
            shutil.chown(folder, owner)

        def manage(program, *arguments):
            command = [binaries / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        def psql(text):
            address = f"host=127.0.0.1 port={port} user=tester dbname=postgres client_encoding=UTF8"
            command = [binaries / "psql", "-X", "-q", "--csv", "-v", "ON_ERROR_STOP=1", address]
            return subprocess.check_output(command, input=text, encoding="utf-8", env={"PGPASSWORD": password})

        manage("initdb", "-U", "tester", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--locale=C.UTF-8")
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c TimeZone=Asia/Tokyo"
        manage("pg_ctl", "-w", "-l", "log", "-o", settings, "start")
        try:
            yield psql
        finally:
            manage("pg_ctl", "-w", "-m", "fast", "stop")


def score(psql, model, training, rows):
    """The result of the model's query on a table of the rows."""
    query = to_sql(model, training, table="pg_temp.new rows", dialect="postgres", keep=["key"])
    rows = rows.assign(key=range(len(rows)))
    columns = ", ".join(
        '"{}" {}'.format(name.replace('"', '""'), TYPES.get(dtype.kind, "text")) for name, dtype in rows.dtypes.items()
    )
    load = f'CREATE TEMP TABLE "new rows" ({columns});\nCOPY "new rows" FROM STDIN CSV NULL \'NULL\';\n'
    data = rows.to_csv(index=False, header=False, na_rep="NULL")
    result = pd.read_csv(io.StringIO(psql(f"{load}{data}\\.\n{query};")), true_values=["t"], false_values=["f"])
    return result.sort_values("key")


def main():
    with server() as psql:
        print(psql("SHOW server_version").split()[1])
        for name in CASES:
            training = examples(name)
            rows = awkward(training.columns)
            try:
                assert_same(fitted(name), rows, score(psql, fitted(name), training, rows))
                print(f"{name}: {len(rows)} rows agree", flush=True)
            except UnsupportedError as error:
                print(f"{name}: {error}", flush=True)
        model, table = text_table()
        assert_same(model, table, score(psql, model, table, table))
        print(f"numbers and dates as text: {len(table)} rows agree")


if __name__ == "__main__":
    main()
