"""Log in, report, and commit to PostgreSQL: Moongate beside Netty, with the database's CPU counted."""
import contextlib
import json
import time
from pathlib import Path

from kit.load import Fleet, cost
from kit.machine import cpu_us, on_load_core
from kit.page import compared
from kit.run import Table, interleave, main, scaled
from kit.servers import PUBLISH, Peer, moongate, netty_class_path, warm_up

from harness.postgres import Postgres
from harness.receivers import USER

REPORT = json.dumps({"temp": 21.5, "humidity": 40, "battery": 3.61, "status": "ok"})
TABLE = ('CREATE TABLE moongate_events (id text COLLATE "C" PRIMARY KEY, time timestamptz NOT NULL, device text,'
         f" listener text, tenant text, topic text NOT NULL, data jsonb); GRANT INSERT ON moongate_events TO {USER}")


def database_cpu_us(postgres):
    pid = postgres.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(int(Path(f"/proc/{it}/schedstat").read_text().split()[0]) for it in [pid, *children]) / 1000


@contextlib.contextmanager
def database():
    with on_load_core():
        postgres = Postgres(settings="shared_buffers = 128MB\nmax_wal_size = 1GB")
    with postgres:
        postgres.sql(TABLE)
        yield postgres


def whole_job(rate):
    def measure(pair):
        """µs of CPU for each report that became a row: in all, in the server, and in the database."""
        def rows():
            return postgres.sql("SELECT count(*) FROM moongate_events WHERE topic = 'report'")[0][0]

        server, postgres = pair
        postgres.sql("TRUNCATE moongate_events")
        before = cpu_us(server), database_cpu_us(postgres)
        with Fleet(server, **load, duration=scaled(8)) as fleet:
            fleet.result()
        time.sleep(0.5)  # for the `offline` events, and the sink's last batch
        own, databases = cpu_us(server) - before[0], database_cpu_us(postgres) - before[1]
        count = rows()
        return (own + databases) / count, own / count, databases / count

    load = {"devices": scaled(rate), "type": PUBLISH, "body": REPORT, "expect": "true"}
    with database() as ours, database() as theirs, moongate(config=f'sink "db" {{ {ours.sink} }}') as gateway, \
            Peer("java", "-Dio.netty.leakDetection.level=disabled", "-cp", netty_class_path(), "NettyPostgres",
                 f"jdbc:postgresql://127.0.0.1:{theirs.port}/postgres?user={USER}") as netty:
        warm_up(netty, lambda _: cost(netty, **{**load, "devices": scaled(10_000)}, duration=2))
        results = interleave(measure, [(gateway, ours), (netty, theirs)])
    for title, figures in zip(("In all", "The server", "The database"), zip(*results)):
        yield title, *compared(figures)


if __name__ == "__main__":
    main(Table("whole-job", ["CPU for a report, µs", "Moongate", "Netty"],
               {f"postgres-{rate}": (whole_job, rate) for rate in (2000, 10_000)}), runs=5)
