"""A database as text that SQLite and PostgreSQL can both load, with no help from Django.

Each table is a file of JSON lines: its columns with their kinds, and then a list for each row.
"""

import base64
import json
import sqlite3
from datetime import UTC, datetime

_PROVIDER_URL = "http://provider.invalid/v1"  # Stands for the scripted one, whose port changes.


def store_tables(database):
    if isinstance(database, sqlite3.Connection):
        names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    else:
        names = database.execute("SELECT tablename FROM pg_tables")
    return sorted(name for (name,) in names if name.startswith("store_"))


def read_table(path):
    """Returns the columns' kinds by name, and the rows as dicts."""
    kinds, *rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return kinds, [dict(zip(kinds, row, strict=True)) for row in rows]


def write_dump(database, folder, provider_url):
    """Writes out a SQLite database's users and store tables."""
    folder.mkdir(parents=True)
    for table in ["auth_user", *store_tables(database)]:
        kinds = _column_kinds(database, table)
        lines = [kinds]
        for row in database.execute(f"SELECT * FROM {table} ORDER BY rowid"):
            lines.append(list(map(_to_json, row, kinds.values())))
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        path = folder / f"{table}.jsonl"
        path.write_text(text.replace(provider_url, _PROVIDER_URL), encoding="utf-8")


def load_dump(database, folder, provider_url):
    """Inserts the rows into the empty tables of the migration that they were stored under."""
    is_sqlite = isinstance(database, sqlite3.Connection)
    for path in sorted(folder.glob("*.jsonl")):
        table = path.stem
        kinds, rows = read_table(path)
        columns = ", ".join(f'"{name}"' for name in kinds)
        marks = ", ".join("?" if is_sqlite else "%s" for _ in kinds)
        for row in rows:
            _bring_to_the_present(table, row, provider_url)
            values = list(map(_from_json, row.values(), kinds.values()))
            database.execute(f"INSERT INTO {table} ({columns}) VALUES ({marks})", values)
        if not is_sqlite and "id" in kinds:
            sequence = f"pg_get_serial_sequence('{table}', 'id')"
            database.execute(f"SELECT setval({sequence}, max(id)) FROM {table}")
    database.commit()


def _bring_to_the_present(table, row, provider_url):
    if table == "store_upstream":
        row["base_url"] = provider_url
    if table == "store_summaryjob" and row["state"] == "queued":  # It expires within hours.
        row["created_at"] = row["heartbeat"] = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"


def _column_kinds(database, table):
    [(schema,)] = database.execute("SELECT sql FROM sqlite_master WHERE name = ?", [table])
    columns = database.execute("SELECT name, type FROM pragma_table_info(?)", [table])
    return {
        name: "json" if f'JSON_VALID("{name}")' in schema else kind.lower()
        for name, kind in columns
    }


def _to_json(value, kind):
    if value is None:
        return None
    if kind == "json":
        return json.loads(value)
    if kind == "blob":
        return base64.b64encode(value).decode()
    if kind == "bool":
        return bool(value)
    return value


def _from_json(value, kind):
    if value is None:
        return None
    if kind == "json":
        return json.dumps(value)
    if kind == "blob":
        return base64.b64decode(value)
    return value
