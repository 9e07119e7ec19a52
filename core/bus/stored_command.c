#include "bus/stored_command.h"

const char *const COMMAND_STATE_NAMES[] = {"queued",  "sent",      "answered", "failed",
                                           "expired", "cancelled", "unknown",  NULL};

struct message stored_call(struct gate *gate, enum stored_action action, size_t size,
                           const char **refusal) {
    if (action == STORED_SUBMIT) {
        enum gate_verdict verdict = gate_admit(gate, size);
        if (verdict != GATE_OPEN) {
            *refusal = gate_explain(verdict);
            action = STORED_REPEAT;
        }
    }
    if (action != STORED_SUBMIT)
        gate_charge(gate, size);
    return (struct message){.kind = MESSAGE_STORED_COMMAND, .flags = (uint8_t)action};
}

void submission_append(struct buffer **out, const struct submission *submission) {
    buffer_append(out, slice_of(submission, sizeof *submission));
    buffer_append(out, submission->device);
    buffer_append(out, submission->name);
    buffer_append(out, submission->key);
    buffer_append(out, submission->arguments);
}

struct submission submission_read(struct slice payload) {
    struct submission it;
    memcpy(&it, slice_take(&payload, sizeof it).bytes, sizeof it);
    it.device = slice_take(&payload, it.device.size);
    it.name = slice_take(&payload, it.name.size);
    it.key = slice_take(&payload, it.key.size);
    it.arguments = payload;
    return it;
}
