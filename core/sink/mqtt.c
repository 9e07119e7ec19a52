/* MQTT 5 at QoS 1; earlier versions acknowledge a message that the broker threw away. Each
 * connection gets a new client and a clean session, so that the library sends nothing again by
 * itself. */

#include <mosquitto.h>
#include <mqtt_protocol.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/x509.h>
#include <poll.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "sink/courier.h"

/* Nothing pings between rounds, so a connection that has rested for half of this is not used. */
enum { KEEPALIVE_SECONDS = 120 };

struct client {
    struct mosquitto *mosquitto;
    struct errand *errand;
    struct buffer *topic;
    bool connected;
    uint64_t used_at;
    size_t due;
    uint16_t places[UINT16_MAX + 1]; /* by message id: the index in the round, plus one */
    char complaint[200];
};

static void on_connect(struct mosquitto *mosquitto, void *context, int reason, int flags,
                       const mosquitto_property *properties) {
    (void)mosquitto, (void)flags, (void)properties;
    struct client *client = context;
    client->connected = reason == MQTT_RC_SUCCESS;
    if (!client->connected)
        error_set(&client->errand->round->failure, "the broker refused the connection: %s",
                  mosquitto_reason_string(reason));
}

static void on_acknowledged(struct mosquitto *mosquitto, void *context, int id, int reason,
                            const mosquitto_property *properties) {
    (void)mosquitto, (void)properties;
    struct client *client = context;
    struct round *round = client->errand->round;
    if (!client->places[id])
        return;
    struct parcel *parcel = round->parcels[client->places[id] - 1];
    client->places[id] = 0;
    client->due--;
    const char *text = mosquitto_reason_string(reason);
    if (reason < MQTT_RC_UNSPECIFIED)
        parcel->answer = ANSWER_TAKEN;
    else if (reason == MQTT_RC_PACKET_TOO_LARGE)
        parcel_answer(parcel, ANSWER_TOO_LARGE, text);
    else if (reason == MQTT_RC_TOPIC_NAME_INVALID || reason == MQTT_RC_PAYLOAD_FORMAT_INVALID)
        parcel_answer(parcel, ANSWER_REFUSED, text);
    else
        error_set(&round->failure, "the broker answered: %s", text);
}

/* The library tells why TLS failed only here. Its first error is the most exact. */
static void on_log(struct mosquitto *mosquitto, void *context, int level, const char *text) {
    (void)mosquitto;
    struct client *client = context;
    if (level == MOSQ_LOG_ERR && !client->complaint[0])
        strncat(client->complaint, text, sizeof client->complaint - 1);
}

static bool went_well(struct client *client, int result) {
    struct error *failure = &client->errand->round->failure;
    if (result == MOSQ_ERR_SUCCESS || failure->text[0])
        return result == MOSQ_ERR_SUCCESS;
    return error_set(failure, "%s%s%s", mosquitto_strerror(result), client->complaint[0] ? " " : "",
                     client->complaint);
}

/* The library writes each packet by itself. A cork lets the kernel send many as one segment. */
static void cork(struct client *client, int on) {
    const struct round *round = client->errand->round;
    if (client->connected && round->count - round->first > 1)
        setsockopt(mosquitto_socket(client->mosquitto), IPPROTO_TCP, TCP_CORK, &on, sizeof on);
}

/* Not `mosquitto_loop`, whose `select` takes no descriptor above 1023. */
static bool take_turn(struct client *client) {
    struct mosquitto *mosquitto = client->mosquitto;
    if (errand_is_over(client->errand))
        return false;
    short events = mosquitto_want_write(mosquitto) ? POLLIN | POLLOUT : POLLIN;
    poll(&(struct pollfd){mosquitto_socket(mosquitto), events}, 1, ERRAND_SLICE_MS);
    cork(client, true); /* each acknowledgement lets out a packet that the broker had no room for */
    bool well = went_well(client, mosquitto_loop_read(mosquitto, 1)) &&
                went_well(client, mosquitto_loop_misc(mosquitto)) &&
                went_well(client, mosquitto_loop_write(mosquitto, 1));
    cork(client, false);
    return well;
}

/* Or else OpenSSL would ask at the terminal. */
static int no_passphrase(char *out, int size, int writing, void *context) {
    (void)out, (void)size, (void)writing, (void)context;
    return 0;
}

static int set_tls(struct mosquitto *mosquitto, const struct sink_config *settings) {
    const char *folder = settings->access.ca ? NULL : X509_get_default_cert_dir();
    return mosquitto_tls_set(mosquitto, settings->access.ca, folder, settings->access.certificate,
                             settings->access.key, no_passphrase);
}

static bool dial(struct client *client, const struct sink_config *settings) {
    struct mosquitto *mosquitto = mosquitto_new(settings->client_id, true, client);
    if (!mosquitto)
        return went_well(client, MOSQ_ERR_ERRNO);
    client->mosquitto = mosquitto;
    int usual_port = settings->access.secure ? 8883 : 1883,
        port = settings->access.port ? settings->access.port : usual_port;
    mosquitto_int_option(mosquitto, MOSQ_OPT_PROTOCOL_VERSION, MQTT_PROTOCOL_V5);
    mosquitto_int_option(mosquitto, MOSQ_OPT_TCP_NODELAY, 1);
    mosquitto_int_option(mosquitto, MOSQ_OPT_SEND_MAXIMUM, ROUND_LIMIT);
    mosquitto_connect_v5_callback_set(mosquitto, on_connect);
    mosquitto_publish_v5_callback_set(mosquitto, on_acknowledged);
    if (settings->access.secure) /* with a listener, it formats a line for every packet */
        mosquitto_log_callback_set(mosquitto, on_log);
    if (!went_well(client, mosquitto_username_pw_set(mosquitto, settings->access.user,
                                                     settings->access.password)) ||
        (settings->access.secure && !went_well(client, set_tls(mosquitto, settings))) ||
        !went_well(client,
                   mosquitto_connect(mosquitto, settings->access.host, port, KEEPALIVE_SECONDS)))
        return false;
    while (!client->connected)
        if (!take_turn(client))
            return false;
    return true;
}

static void hang_up(void *context) {
    struct client *client = context;
    if (client->connected)
        mosquitto_disconnect(client->mosquitto);
    mosquitto_destroy(client->mosquitto);
    buffer_release(&client->topic);
    memset(client, 0, sizeof *client);
}

static int publish(struct client *client, size_t index) {
    struct parcel *parcel = client->errand->round->parcels[index];
    const char *topic = parcel_route(parcel, &client->topic, client->errand->settings->prefix, '/');
    int id = 0;
    int result = mosquitto_publish_v5(client->mosquitto, &id, topic, (int)parcel->json.size,
                                      parcel->json.bytes, 1, false, NULL);
    if (result == MOSQ_ERR_OVERSIZE_PACKET || result == MOSQ_ERR_PAYLOAD_SIZE) {
        parcel_answer(parcel, ANSWER_TOO_LARGE, "larger than the broker's maximum packet size");
        return MOSQ_ERR_SUCCESS;
    }
    client->places[id] = (uint16_t)(index + 1);
    client->due++;
    return result;
}

static bool deliver(void *context, struct errand *errand) {
    struct client *client = context;
    if (client->mosquitto && clock_ms() - client->used_at > KEEPALIVE_SECONDS * 1000 / 2)
        hang_up(client);
    client->errand = errand;
    if (!client->mosquitto && !dial(client, errand->settings))
        return false;
    cork(client, true);
    for (size_t i = errand->round->first; i < errand->round->count; i++)
        if (!went_well(client, publish(client, i)))
            return false;
    cork(client, false);
    while (client->due)
        if (!take_turn(client))
            return false;
    client->used_at = clock_ms();
    return !errand->round->failure.text[0];
}

static void start_library(void) {
    mosquitto_lib_init();
}

static struct driver *open_driver(struct driver_host *host) {
    static const struct client_kind KIND = {sizeof(struct client), deliver, hang_up};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    return courier_open(host, &KIND);
}

const struct driver_kind MQTT_DRIVER = {false, open_driver, courier_send, courier_close};
