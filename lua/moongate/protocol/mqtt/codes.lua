-- MQTT's numbers: the types of packets, and the reason codes of version 5.
local codes = {
  PUBACK = 4, PUBREC = 5, PUBREL = 6, PUBCOMP = 7, SUBACK = 9, UNSUBACK = 11,
  DISCONNECT = 14, AUTH = 15,

  SUCCESS = 0x00, NO_SUBSCRIPTION = 0x11, CONTINUE_AUTH = 0x18, REAUTHENTICATE = 0x19,
  --- This and all higher codes are failures.
  UNSPECIFIED = 0x80,
  BAD_CREDENTIALS = 0x86, BAD_FILTER = 0x8f, UNKNOWN_ID = 0x92,

  --- The code for each reason to close.
  OF_REASON = {
    malformed_packet = 0x81,
    bad_length = 0x81,
    protocol_error = 0x82,
    bad_version = 0x84,
    bad_client_id = 0x85,
    unauthorized = 0x87,
    revoked = 0x87,
    unavailable = 0x88,
    not_stored = 0x88,
    busy = 0x89,
    overload = 0x89,
    shutdown = 0x8b,
    bad_auth_method = 0x8c,
    idle_timeout = 0x8d,
    replaced = 0x8e,
    bad_topic = 0x90,
    receive_max_exceeded = 0x93,
    topic_alias = 0x94,
    frame_too_large = 0x95,
    quota_exceeded = 0x97,
    kicked = 0x98,
    bad_body = 0x99,
  },

  --- The reason to close for each code of a faulty packet.
  FAULTS = { [0x81] = "malformed_packet", [0x82] = "protocol_error", [0x84] = "bad_version",
    [0x90] = "bad_topic", [0x94] = "topic_alias" },

  --- The refusals that an acknowledgement has a code of its own for.
  OF_REFUSAL = { unauthorized = 0x87, bad_topic = 0x90, quota_exceeded = 0x97, bad_body = 0x99 },
}

return codes
