#include "wire/shape.h"

struct writer {
    const struct tape_item *item;
    uint8_t *at, *end;
};

static bool write_key(struct writer *writer) {
    const struct tape_item *key = writer->item++;
    if (key->kind != TAPE_STR || key->size >= SHAPE_KEY || writer->end - writer->at <= key->size)
        return false;
    *writer->at++ = (uint8_t)(SHAPE_KEY + key->size);
    writer->at = mempcpy(writer->at, key->bytes, key->size);
    return true;
}

static bool write_value(struct writer *writer) {
    const struct tape_item *item = writer->item++;
    if (writer->end - writer->at < 2)
        return false;
    *writer->at++ = item->kind;
    if (item->kind == TAPE_NUMBERS)
        writer->item += item->size;
    if (item->kind != TAPE_ARRAY && item->kind != TAPE_MAP)
        return true;
    if (item->size > UINT8_MAX)
        return false;
    *writer->at++ = (uint8_t)item->size;
    for (uint32_t i = 0; i < item->size; i++)
        if ((item->kind == TAPE_MAP && !write_key(writer)) || !write_value(writer))
            return false;
    return true;
}

size_t shape_write(uint8_t *out, const struct tape *tape) {
    struct writer writer = {tape->items, out, out + SHAPE_LIMIT};
    return write_value(&writer) ? (size_t)(writer.at - out) : 0;
}
