#include "cluster/letter.h"

#include "wire/pack.h"

struct slice letter_write(struct buffer **out, const char *kind, const struct letter_field *fields,
                          size_t count) {
    buffer_clear(*out);
    pack_array(out, count + 1);
    pack_text(out, kind);
    for (size_t i = 0; i < count; i++) {
        if (fields[i].is_number)
            pack_uint64(out, fields[i].number);
        else
            pack_binary(out, fields[i].bytes);
    }
    return buffer_slice(*out);
}

struct letter letter_open(struct tape *tape, struct slice bytes) {
    if (tape_read(tape, bytes) || tape->items[0].kind != TAPE_ARRAY || tape->count < 2 ||
        tape->items[1].kind != TAPE_STR)
        return (struct letter){slice_text(""), .damaged = true};
    return (struct letter){tape_bytes(&tape->items[1]), tape->items + 2, tape->items + tape->count};
}

static const struct tape_item *take(struct letter *letter) {
    static const struct tape_item NOTHING = {TAPE_NIL};
    return letter->next == letter->end ? &NOTHING : letter->next++;
}

uint64_t letter_take_number(struct letter *letter, uint64_t most) {
    const struct tape_item *item = take(letter);
    bool is_small =
        item->kind == TAPE_NUMBER && item->number >= 0 && item->number <= (double)TAPE_EXACT_LIMIT;
    uint64_t number = is_small ? (uint64_t)item->number : item->u64;
    if ((is_small || item->kind == TAPE_UINT) && number <= most)
        return number;
    letter->damaged = true;
    return 0;
}

struct slice letter_take_bytes(struct letter *letter, size_t most) {
    const struct tape_item *item = take(letter);
    if (item->kind != TAPE_BIN || item->size > most)
        letter->damaged = true;
    else if (item->size)
        return tape_bytes(item);
    return slice_text("");
}
