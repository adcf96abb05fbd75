"""The database's tables: creating them, and adding the index to those of format 1."""

from typing import Any

import psycopg

from agentflow.errors import StoreError
from agentflow.stores.index import TABLES
from agentflow.stores.postgres.queries import RUN_IDS

Connection = psycopg.Connection[tuple[Any, ...]]

_VERSION = 2
# Even with IF NOT EXISTS, two processes that create one table at once would clash.
_TAKE_TURN = f"SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({int.from_bytes(b'aflw')})"
_CREATE = """
CREATE TABLE IF NOT EXISTS agentflow_entries (
    run_id text COLLATE "C", number bigint, entry text NOT NULL, PRIMARY KEY (run_id, number)
);
CREATE TABLE IF NOT EXISTS agentflow_schema (version integer PRIMARY KEY);
"""
# DO UPDATE locks a mark that is there, so a writer waits for whoever is indexing the run.
_MARK = """
CREATE FUNCTION agentflow_mark() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE id text := coalesce(new.run_id, old.run_id);
BEGIN
    IF strpos(id, chr(9)) = 0 THEN
        INSERT INTO agentflow_stale AS s VALUES (id, (tg_op <> 'INSERT')::int) ON CONFLICT (run_id)
        DO UPDATE SET is_rewritten = 1 WHERE s.is_rewritten < excluded.is_rewritten;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER agentflow_mark AFTER INSERT OR UPDATE OR DELETE ON agentflow_entries
FOR EACH ROW EXECUTE FUNCTION agentflow_mark();
"""
# Whoever may add entries must be able to index them.
_GRANT = """
DO $$ DECLARE writer text; BEGIN
    FOR writer IN
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = 'agentflow_entries'::regclass AND privilege_type = 'INSERT'
    LOOP
        EXECUTE 'GRANT SELECT, INSERT, UPDATE, DELETE ON agentflow_stale, agentflow_runs, '
            'agentflow_tags, agentflow_requests TO ' || writer;
    END LOOP;
END $$;
"""
_ADD_INDEX = f"""
{TABLES.format(p="agentflow_", text='text COLLATE "C"', compact="")}{_MARK}{_GRANT}
INSERT INTO agentflow_stale SELECT id, 1 FROM ({RUN_IDS}) AS runs WHERE strpos(id, chr(9)) = 0;
INSERT INTO agentflow_schema VALUES ({_VERSION});
"""
_HAS_TABLES = "SELECT FROM pg_class WHERE relname = 'agentflow_schema' AND pg_table_is_visible(oid)"
_MAY_INDEX = """
SELECT has_table_privilege('agentflow_stale', 'DELETE')
AND NOT current_setting('transaction_read_only')::boolean
"""


def set_up(connection: Connection) -> bool:
    """Whether this role can use the index. Looking first lets one work that may not create."""
    if _version(connection) < _VERSION:
        try:
            with connection.transaction():
                connection.execute(_TAKE_TURN)
                if (version := _version(connection)) < _VERSION:
                    connection.execute(_ADD_INDEX if version else _CREATE + _ADD_INDEX)
        except (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction):
            if not _version(connection):
                raise
            return False
    return connection.execute(_MAY_INDEX).fetchone() == (True,)


def _version(connection: Connection) -> int:
    if not connection.execute(_HAS_TABLES).rowcount:
        return 0
    [(version,)] = connection.execute("SELECT max(version) FROM agentflow_schema")
    if version > _VERSION:
        raise StoreError("The database's tables were made by a newer agentflow. Upgrade agentflow.")
    return int(version)
