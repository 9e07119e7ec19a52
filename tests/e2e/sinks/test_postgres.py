"""What is particular to the PostgreSQL sink."""
import contextlib
import json
import re

import pytest

from harness.binary import ROOT, wait_until
from harness.gateway import OTHER, WORK
from harness.postgres import Postgres
from harness.receivers import PASSWORD, USER, Security
from harness.web import make_certificate
from sinks.sink_setup import (FAILED, SCRIPT, blocks, expect, log_in, metric, set_aside, start, status,
                              wait_until_caught_up)

COLUMNS = "id text, time timestamptz, device text, listener text, tenant text, topic text, data jsonb"


@pytest.fixture
def postgres(run):
    return run(Postgres)


def wait_for_error(gateway, text):
    wait_until(lambda: text in (status(gateway)["last_error"] or ""), text)
    wait_until(lambda: text in gateway.log.text.replace('\\"', '"'), "the log to say so")


def test_whatever_a_device_sends_is_stored_as_data(gateway, postgres):
    id, topic = "o'neil\\\"); DROP TABLE x; --{a,é}", "NULL"
    same = ["\\u0000", "\\", "\t\n\x01", "", "😀", 1e300, 5e-324, -2 ** 63, None, [[]], {"": {}}, "x" * 900_000]
    device = log_in(start(gateway, postgres.sink), id)
    device.call(WORK, [*same, "a\0\\\0", {"\0": 1}, b"\xff\0", float("nan")])
    device.call(OTHER, topic)
    expect(postgres, {id: [*same[:5], 10 ** 300, *same[6:], "a␀\\␀", {"␀": 1}, "/wA=", None]})
    wait_until(lambda: postgres.events()[-1]["topic"] == topic)
    assert metric(gateway, "failures_total") == 0


def test_a_partitioned_table_with_more_columns_needs_only_the_right_to_insert(gateway, postgres):
    postgres.table = 'fleet."Raw events"'
    postgres.sql(f"""
        CREATE SCHEMA fleet; GRANT USAGE ON SCHEMA fleet TO {USER};
        CREATE TABLE {postgres.table} (number bigint GENERATED ALWAYS AS IDENTITY, {COLUMNS},
            PRIMARY KEY (time, id)) PARTITION BY RANGE (time);
        GRANT INSERT ON {postgres.table} TO {USER}""")
    device = log_in(start(gateway, postgres.sink, f"table = '{postgres.table}'"), "a")
    device.call(WORK, [1, 2, 3])
    wait_for_error(gateway, "no partition")
    postgres.sql(f"CREATE TABLE fleet.all PARTITION OF {postgres.table} DEFAULT")
    expect(postgres, {"a": [1, 2, 3]})
    assert gateway.api().post("/v1/sinks/out/rewind", {"since": 0}).status == 200
    wait_until_caught_up(gateway)
    assert [it["data"] for it in postgres.events() if it["topic"] == "report"] == [1, 2, 3]
    assert not set_aside(gateway)


def test_each_fault_of_the_table_is_named_and_the_events_wait(gateway, postgres):
    postgres.sql(f"REVOKE CREATE ON SCHEMA public FROM {USER}")
    log_in(start(gateway, postgres.sink), "a").call(WORK, [1, 2, 3])
    for cause, cure in [
        ("permission denied for schema public",
         f"CREATE TABLE moongate_events ({COLUMNS.replace('tenant', 'owner')}, site text NOT NULL)"),
        ("needs a primary key", "ALTER TABLE moongate_events ADD PRIMARY KEY (id)"),
        ('column "tenant" of relation', "ALTER TABLE moongate_events RENAME owner TO tenant"),
        ("permission denied for table moongate_events", f"GRANT INSERT ON moongate_events TO {USER}"),
        ('null value in column "site"', "ALTER TABLE moongate_events DROP site"),
    ]:
        wait_for_error(gateway, cause)
        assert status(gateway)["lag"] == 4
        postgres.sql(cure)
    expect(postgres, {"a": [1, 2, 3]})
    assert not set_aside(gateway)


def test_a_row_that_breaks_a_constraint_is_set_aside_and_never_dropped(gateway, postgres):
    postgres.sql(f"CREATE TABLE moongate_events ({COLUMNS}, PRIMARY KEY (id), UNIQUE (topic, data), CHECK (data <> '5'));"
                 f"GRANT INSERT, SELECT ON moongate_events TO {USER}")
    log_in(start(gateway, postgres.sink), "a").call(WORK, [1, 2, 1, 3, 4, 5, 6, 7])
    expect(postgres, {"a": [1, 2, 3, 4, 6, 7]})
    wait_until(lambda: len(set_aside(gateway)) == 2)
    assert [(it["data"], re.search(r"\w+ constraint", it["cause"])[0]) for it in set_aside(gateway)] == [
        (1, "unique constraint"), (5, "check constraint")]


def test_a_commit_is_synced_even_where_the_role_does_not_ask_for_it(gateway, postgres):
    postgres.sql(f"ALTER ROLE {USER} SET synchronous_commit = off;"
                 f"CREATE TABLE moongate_events ({COLUMNS}, PRIMARY KEY (id),"
                 "  setting text DEFAULT current_setting('synchronous_commit'));"
                 f"GRANT INSERT ON moongate_events TO {USER}")
    log_in(start(gateway, postgres.sink), "a")
    wait_until(postgres.events)
    assert postgres.sql("SELECT setting FROM moongate_events") == [("on",)]


def test_a_locked_table_collects_no_connections(gateway, postgres):
    device = log_in(start(gateway, postgres.sink, "timeout = 0.2"), "a")
    wait_until(postgres.events)
    backends = f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{USER}'"
    with contextlib.closing(postgres.connect()) as other:
        other.cursor().execute("BEGIN; LOCK moongate_events")
        failures = metric(gateway, "failures_total")
        device.call(WORK, [1])
        wait_until(lambda: metric(gateway, "failures_total") >= failures + 4)
        wait_until(lambda: postgres.sql(backends)[0][0] <= 1)
    expect(postgres, {"a": [1]})


def test_an_idle_connection_that_the_server_closes_is_no_failure(gateway, postgres):
    device = log_in(start(gateway, postgres.sink), "a")
    idle = f"FROM pg_stat_activity WHERE usename = '{USER}' AND state = 'idle' AND query = 'COMMIT'"
    wait_until(lambda: postgres.sql(f"SELECT pg_terminate_backend(pid, 60000) {idle}"))
    wait_until_caught_up(gateway)
    device.call(WORK, [1])
    expect(postgres, {"a": [1]})
    assert FAILED not in gateway.log.text


def test_rows_that_are_there_already_among_new_ones_are_no_failure(gateway, postgres):
    log_in(start(gateway, postgres.sink), "a").call(WORK, list(range(100)))
    wait_until_caught_up(gateway)
    gateway.stop()
    postgres.sql("DELETE FROM moongate_events WHERE topic <> 'report' OR data::int % 40 < 30")
    gateway.start(config=blocks(postgres.sink, "batch = 1").replace('"out"', '"new"'))
    wait_until_caught_up(gateway)
    assert sorted(it["data"] for it in postgres.events() if it["topic"] == "report") == list(range(100))
    assert FAILED not in gateway.log.text


@pytest.mark.parametrize("restarts", [False, True])
def test_a_failover_to_a_standby_that_lags_loses_nothing(gateway, run, restarts):
    primary = run(Postgres)
    standby = run(Postgres, standby_of=primary)
    url = f"postgresql://{USER}@127.0.0.1:{standby.port},127.0.0.1:{primary.port}/postgres"
    device = log_in(start(gateway, f'postgres = "{url}"'), "a")
    device.call(WORK, [1, 2])
    expect(standby, {"a": [1, 2]})
    standby.stop()
    device.call(WORK, [3, 4])
    wait_until_caught_up(gateway)
    primary.kill()
    device.call(WORK, [5])
    if restarts:
        gateway.stop()
    standby.start()
    standby.promote()
    if restarts:  # The server then no longer knows how far it had come.
        standby.stop()
        standby.start()
        gateway.start()
    expect(standby, {"a": [1, 2, 3, 4, 5]})
    gateway.log.wait("a sink delivers its last events again", sink="out")


def test_the_manuals_query_gives_each_devices_last_position(gateway, postgres):
    page = (ROOT / "docs/guides/postgresql.md").read_text()
    index, query = next(sql for sql in re.findall(r"```sql\n(.*?)```", page, re.S) if "DISTINCT" in sql).split(";")[:2]
    gateway.start(SCRIPT.replace('"report"', '"position"'), config=blocks(postgres.sink))
    for id, lat in ("a", 1), ("b", 2):
        log_in(gateway, id).call(WORK, [{"time": time, "lat": lat + time, "lon": 9, "valid": time < 30}
                                        for time in (10, 20, 30, 15)])
    wait_until_caught_up(gateway)
    postgres.sql(index)
    assert [(row[0], row[1].timestamp(), *row[2:]) for row in postgres.sql(query)] == [("a", 20, 21, 9), ("b", 20, 22, 9)]


@pytest.mark.parametrize("keys, cause", [
    ('postgres = "postgres://u:hush@db/x?colour=red"', "is not a URL like postgresql://"),
    ('postgres = "db.example:5432"', "is not a URL like postgresql://"),
    ('postgres = "postgresql://db/x", topic = "t"', '"topic" does not go with "postgres"'),
    ('postgres = "postgresql://db/x", ca = "absent.pem"', "cannot read"),
])
def test_a_mistake_in_the_config(gateway, keys, cause):
    result = gateway.check(SCRIPT, config=blocks(keys))
    assert result.returncode == 1 and cause in result.stderr and "hush" not in result.stderr


@pytest.mark.parametrize("has_tls, cause", [(False, "does not support SSL"), (True, "certificate verify failed")])
def test_another_machine_gets_no_password_unless_it_proves_its_name(gateway, run, tmp_path, has_tls, cause):
    pair = make_certificate(tmp_path, subject="DNS:db.test")
    postgres = run(Postgres, security=has_tls and Security(pair, pair))
    keys = f'postgres = "postgresql://{USER}@db.test:{postgres.port}/postgres?hostaddr=127.0.0.1", password = {json.dumps(PASSWORD)}'
    log_in(start(gateway, keys), "a").call(WORK, [1])
    wait_for_error(gateway, cause)
    assert "tls = false" in status(gateway)["last_error"] and not postgres.events()
    cure = 'ca = "{0}", certificate = "{0}", key = "{1}"'.format(*pair) if has_tls else "tls = false"
    gateway.reload(config=blocks(keys, cure))
    expect(postgres, {"a": [1]})
