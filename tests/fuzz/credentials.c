/* The registry's entries as the API and the cluster give them, and the start of a TLS handshake. */
#include "credentials/change.h"
#include "fuzz.h"
#include "wire/tls_identity.h"

static void check_round_trip(const struct device_entry *entry) {
    struct buffer **packed = fuzz_buffer();
    entry_append(packed, entry);
    struct slice rest = buffer_slice(*packed);
    struct device_entry again;
    CHECK(entry_take(&rest, &again) && !rest.size && entry_is_same(entry, &again));
}

FUZZ(entry) {
    struct device_entry entry;
    if (entry_take(&(struct slice){input.bytes, input.size}, &entry))
        check_round_trip(&entry);

    struct buffer **packed = fuzz_buffer();
    struct error error = {0};
    if (!change_from_json(packed, input, NULL, &error)) {
        CHECK(error.text[0]);
        return;
    }
    struct entry_change change = change_read(buffer_slice(*packed));
    static const struct devices_config NO_DEVICES;
    struct change_context context = {&NO_DEVICES, "", 1, 1};
    enum change_verdict expected = change.given == CHANGE_OVERLAP ? CHANGE_BAD : CHANGE_MADE;
    CHECK(*change.values.id && change_apply(&change, NULL, &context, &entry, &error) == expected);
    if (expected == CHANGE_MADE)
        check_round_trip(&entry);
}

/* More bytes never change a verdict. */
FUZZ(tls_identity) {
    struct slice early, late;
    enum identity_search first =
        tls_identity_find(slice_of(input.bytes, input.size / 2), 256, fuzz_buffer(), &early);
    enum identity_search second = tls_identity_find(input, 256, fuzz_buffer(), &late);
    CHECK(first == IDENTITY_NOT_YET || first == second);
    CHECK(first != IDENTITY_FOUND || slice_equal(early, late));
}
