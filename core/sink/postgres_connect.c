#include "sink/postgres_connect.h"

#include <openssl/x509.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "sink/driver.h"

struct attempt {
    struct blocking_call call;
    const struct config *config; /* Holding it keeps `settings` valid. */
    const struct sink_config *settings;
    postgres_connected *done;
    void *context;
    struct postgres_session session;
    struct error error;
};

/* The server quotes the table's name, so the config's text never becomes SQL. The keepalives make
 * the server drop a connection that was cut in a transaction, whose locks would block the next. */
static const char INSPECT_SERVER[] =
    "SELECT name, to_regclass(name) IS NOT NULL,"
    "  set_config('tcp_keepalives_idle', '15', false),"
    "  set_config('tcp_keepalives_interval', '5', false)"
    " FROM (SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident($1)) part) n (name)";

static const char FIND_TIMELINE[] =
    "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8),"
    "  (extract(epoch FROM pg_last_xact_replay_timestamp()) * 1000)::bigint";

/* The "C" collation makes the index faster, and sorts one store's ids in their order. */
static const char CREATE_TABLE[] =
    "CREATE TABLE IF NOT EXISTS %s (id text COLLATE \"C\" PRIMARY KEY, time timestamptz NOT NULL,"
    " device text, listener text, tenant text, topic text NOT NULL, data jsonb)";

/* Finds a unique index that recognises an event that comes again: it has the id, and only columns
 * that are the same each time. Naming its columns in ON CONFLICT needs the right to read them, so
 * they are named only if another constraint could otherwise drop an event silently. */
static const char FIND_KEY[] =
    "SELECT CASE WHEN (SELECT count(*) FROM pg_index"
    "    WHERE indrelid = $1::regclass AND (indisunique OR indisexclusion)) = 1"
    "  THEN '' ELSE '(' || string_agg(quote_ident(attname), ', ') || ')' END"
    " FROM pg_index JOIN pg_attribute"
    "  ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])"
    " WHERE indrelid = $1::regclass AND indisunique AND indisvalid AND indimmediate"
    "  AND indpred IS NULL AND indexprs IS NULL"
    " GROUP BY indexrelid HAVING bool_or(attname = 'id') AND bool_and("
    "  attname IN ('id', 'time', 'topic') OR"
    "  attname IN ('device', 'listener', 'tenant') AND attnotnull) LIMIT 1";

/* The server would keep all of its parser's scratch memory for an array of jsonb until the end of
 * the statement, and spend much of its time in page faults. A cast frees it after each row. */
static const char INSERT[] =
    "INSERT INTO %s (id, time, device, listener, tenant, topic, data)"
    " SELECT unnest($1::text[]), unnest($2::timestamptz[]), unnest($3::text[]), unnest($4::text[]),"
    " unnest($5::text[]), unnest($6::text[]), unnest($7::text[])::jsonb";

void postgres_describe(struct error *error, const PGconn *connection, const PGresult *result) {
    /* The message's detail is left out, because it repeats the row. */
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    error_set(error, "%s", message ? message : PQerrorMessage(connection));
    char *end = error->text;
    for (const char *at = error->text; *at; at++)
        if (*at != '\t' && (*at != '\n' || at[1]))
            *end++ = (char)(*at == '\n' ? ' ' : *at);
    *end = '\0';
}

static void ignore_notice(void *context, const char *message) {
    (void)context, (void)message;
}

/* libpq lets the URL override the keywords before it, and the keywords after it override the URL.
 */
static PGconn *dial(const struct sink_config *settings) {
    const struct access *access = &settings->access;
    char seconds[16];
    snprintf(seconds, sizeof seconds, "%u",
             MAX(2, settings->timeout / 1000 / (access->server_count + 1U)));
    const char *const PAIRS[][2] = {
        {"application_name", "moongate"},
        {"target_session_attrs", "read-write"},
        {"connect_timeout", seconds},
        {"tcp_user_timeout", "30000"},
        {"keepalives_idle", "15"},
        {"sslmode", access->secure ? "verify-full" : NULL},
        {"sslrootcert", access->secure ? X509_get_default_cert_file() : NULL},
        {"dbname", settings->url},
        {"client_encoding", "UTF8"},
        {"user", access->user},
        {"password", access->password},
        {"sslrootcert", access->ca},
        {"sslcert", access->certificate},
        {"sslkey", access->key},
        {"sslpassword", "none"}, /* Or else OpenSSL would ask at the terminal. */
    };
    const char *keywords[COUNT_OF(PAIRS) + 1] = {0}, *values[COUNT_OF(PAIRS) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(PAIRS); i++)
        keywords[i] = PAIRS[i][0], values[i] = PAIRS[i][1];
    return PQconnectdbParams(keywords, values, true);
}

/* Returns NULL after setting the error. `parameter` may be NULL. */
static PGresult *query(struct attempt *attempt, const char *sql, const char *parameter) {
    PGconn *connection = attempt->session.connection;
    PGresult *result =
        PQexecParams(connection, sql, parameter != NULL, NULL, &parameter, NULL, NULL, 0);
    if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
        return result;
    postgres_describe(&attempt->error, connection, result);
    PQclear(result);
    return NULL;
}

static bool create_table(struct attempt *attempt, const char *table) {
    char sql[sizeof CREATE_TABLE + POSTGRES_TABLE_LIMIT * 4UL];
    snprintf(sql, sizeof sql, CREATE_TABLE, table);
    PGresult *result = query(attempt, sql, NULL);
    bool is_made = result != NULL;
    PQclear(result);
    return is_made || error_set(&attempt->error, "the table %s is missing and cannot be made: %s",
                                table, attempt->error.text);
}

static bool write_insert(struct attempt *attempt, const char *table) {
    PGresult *key = query(attempt, FIND_KEY, table);
    if (key && !PQntuples(key)) {
        error_set(&attempt->error,
                  "the table %s needs a primary key or a unique index on (id), or on (id, time)",
                  table);
    } else if (key) {
        struct buffer *sql = NULL;
        buffer_printf(&sql, INSERT, table);
        attempt->session.insert = memory_copy(buffer_slice(sql).bytes, buffer_size(sql));
        buffer_printf(&sql, " ON CONFLICT %s DO NOTHING", PQgetvalue(key, 0, 0));
        attempt->session.insert_new = memory_copy(buffer_slice(sql).bytes, buffer_size(sql));
        buffer_release(&sql);
    }
    PQclear(key);
    return attempt->session.insert != NULL;
}

/* A server without a write-ahead log of its own, such as Aurora, refuses these functions. */
static void find_timeline(struct attempt *attempt) {
    PGresult *result = query(attempt, FIND_TIMELINE, NULL);
    if (result) {
        attempt->session.timeline = strtoull(PQgetvalue(result, 0, 0), NULL, 16);
        attempt->session.replayed_until = strtoull(PQgetvalue(result, 0, 1), NULL, 10);
    }
    PQclear(result);
}

static bool set_up(struct attempt *attempt) {
    struct postgres_session *session = &attempt->session;
    if (PQstatus(session->connection) != CONNECTION_OK) {
        postgres_describe(&attempt->error, session->connection, NULL);
        driver_explain_tls(attempt->settings, &attempt->error);
        return false;
    }
    PQsetNoticeProcessor(session->connection, ignore_notice, NULL);
    PGresult *server = query(attempt, INSPECT_SERVER, attempt->settings->table);
    if (!server)
        return false;
    const char *table = PQgetvalue(server, 0, 0);
    bool exists = *PQgetvalue(server, 0, 1) == 't';
    find_timeline(attempt);
    bool is_ready = (exists || create_table(attempt, table)) && write_insert(attempt, table);
    PQclear(server);
    return is_ready;
}

static void run(struct blocking_call *call) {
    struct attempt *attempt = (struct attempt *)call;
    attempt->session.connection = dial(attempt->settings);
    if (!set_up(attempt))
        postgres_session_close(&attempt->session);
}

static void report(struct blocking_call *call) {
    struct attempt *attempt = (struct attempt *)call;
    struct postgres_session session = attempt->session;
    attempt->session = (struct postgres_session){0};
    attempt->done(attempt->context, session, attempt->error.text);
}

static void destroy(struct blocking_call *call) {
    struct attempt *attempt = (struct attempt *)call;
    postgres_session_close(&attempt->session);
    config_release(attempt->config);
    free(attempt);
}

struct blocking_call *postgres_connect(struct ev_loop *ev, const struct config *config,
                                       const struct sink_config *settings, postgres_connected *done,
                                       void *context) {
    struct attempt *attempt = memory_new(1, sizeof *attempt);
    *attempt =
        (struct attempt){{run, report, destroy}, config_hold(config), settings, done, context};
    blocking_start(&attempt->call, ev, "postgres");
    return &attempt->call;
}

void postgres_session_close(struct postgres_session *session) {
    PQfinish(session->connection);
    free(session->insert);
    free(session->insert_new);
    *session = (struct postgres_session){0};
}
