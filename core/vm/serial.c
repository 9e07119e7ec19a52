/* The format is in LuaJIT's manual, under "String Buffer Library". One thing differs: a table with
 * both parts gives both counts first. */
#include "vm/serial.h"

#include <endian.h>
#include <stdlib.h>

#include "base/memory.h"
#include "wire/pack.h"

enum tag {
    TAG_NIL,
    TAG_FALSE,
    TAG_TRUE,
    TAG_NULL,
    TAG_POINTER32,
    TAG_POINTER64,
    TAG_INT,
    TAG_DOUBLE,
    TAG_TABLE, /* to 0x0d, with the PART_ bits */
    TAG_METATABLE = 0x0e,
    TAG_INT64 = 0x10,
    TAG_UINT64,
    TAG_COMPLEX,
    TAG_STRING = 0x20, /* plus the size */
};

enum { PART_HASH = 1, PART_FROM_0 = 2, PART_FROM_1 = 4 };

/* A marked array may have this many nils before it is written as a map. */
enum { HOLE_LIMIT = 1024 };

typedef const uint8_t *cursor;

struct table {
    enum serial_mark mark;
    uint32_t first, end; /* the indexes of the array part */
    uint32_t pairs;      /* in the hash part, which follows */
};

struct writer {
    struct buffer **out;
    const char *fault;
    unsigned depth;
};

static inline uint64_t get_fixed(cursor *at, size_t size) {
    uint64_t value = 0;
    memcpy(&value, *at, size);
    *at += size;
    return le64toh(value);
}

static inline uint32_t get_count(cursor *at) {
    uint32_t first = *(*at)++;
    if (first < 0xe0)
        return first;
    return first == 0xff ? (uint32_t)get_fixed(at, 4) : ((first & 0x1f) << 8) + *(*at)++ + 0xe0;
}

static inline double get_number(cursor *at, uint32_t tag) {
    if (tag == TAG_INT)
        return (int32_t)get_fixed(at, 4);
    uint64_t bits = get_fixed(at, 8);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static inline struct slice get_string(cursor *at, uint32_t tag) {
    struct slice text = slice_of(*at, tag - TAG_STRING);
    *at += text.size;
    return text;
}

static inline struct table get_table(cursor *at, uint32_t tag) {
    struct table table = {.mark = SERIAL_UNMARKED};
    if (tag == TAG_METATABLE) {
        table.mark = get_count(at);
        tag = get_count(at);
    }
    table.first = tag & PART_FROM_1 ? 1 : 0;
    table.end = tag & (PART_FROM_0 | PART_FROM_1) ? get_count(at) : 0;
    table.pairs = tag & PART_HASH ? get_count(at) : 0;
    return table;
}

static bool is_table(uint32_t tag) {
    return tag >= TAG_TABLE && tag <= TAG_METATABLE;
}

static bool is_number(uint32_t tag) {
    return tag == TAG_INT || tag == TAG_DOUBLE;
}

static void skip(cursor *at) {
    static const uint8_t SIZES[TAG_STRING] = {
        [TAG_POINTER32] = 4, [TAG_POINTER64] = 8, [TAG_INT] = 4,     [TAG_DOUBLE] = 8,
        [TAG_INT64] = 8,     [TAG_UINT64] = 8,    [TAG_COMPLEX] = 16};
    for (uint64_t left = 1; left; left--) {
        uint32_t tag = get_count(at);
        if (is_table(tag)) {
            struct table table = get_table(at, tag);
            left += table.end - table.first + 2 * (uint64_t)table.pairs;
        } else {
            *at += tag < TAG_STRING ? SIZES[tag] : tag - TAG_STRING;
        }
    }
}

/* The key as an index of an array, or 0 if it is none. */
static uint32_t get_index(cursor *at) {
    if (!is_number(**at)) {
        skip(at);
        return 0;
    }
    double key = get_number(at, *(*at)++);
    return key >= 1 && key <= INT32_MAX && key == (uint32_t)key ? (uint32_t)key : 0;
}

static void write_value(struct writer *writer, cursor *at);

static void write_map(struct writer *writer, cursor *at, struct table table, uint32_t count) {
    pack_map(writer->out, count);
    for (uint32_t i = table.first; i < table.end && !writer->fault; i++) {
        if (**at == TAG_NIL) {
            ++*at;
            continue;
        }
        pack_uint32(writer->out, i);
        write_value(writer, at);
    }
    for (uint64_t i = 0; i < 2 * (uint64_t)table.pairs && !writer->fault; i++)
        write_value(writer, at);
}

static void write_array(struct writer *writer, cursor *at, struct table table, uint32_t length) {
    pack_array(writer->out, length);
    uint32_t next = 1;
    for (; next < table.end && !writer->fault; next++)
        write_value(writer, at);
    if (!table.pairs || writer->fault)
        return;
    /* The rest is in the hash part, in any order. */
    cursor *rest = memory_new(length - next + 1, sizeof *rest);
    for (uint32_t i = 0; i < table.pairs; i++) {
        uint32_t index = get_index(at);
        rest[index - next] = *at;
        skip(at);
    }
    for (uint32_t i = 0; i <= length - next && !writer->fault; i++) {
        if (rest[i])
            write_value(writer, &rest[i]);
        else
            pack_nil(writer->out);
    }
    free(rest);
}

/* A table with number keys is an array if they are 1 to n, or if it is marked as one. */
static void write_indexed(struct writer *writer, cursor *at, struct table table) {
    uint32_t count = table.pairs, length = table.end ? table.end - 1 : 0;
    bool is_array = table.mark != SERIAL_MAP && (table.first == 1 || !table.end);
    cursor ahead = *at;
    for (uint32_t i = table.first; i < table.end; i++) {
        count += *ahead != TAG_NIL;
        skip(&ahead);
    }
    for (uint32_t i = 0; i < table.pairs && is_array; i++) {
        uint32_t index = get_index(&ahead);
        is_array = index > 0;
        length = index > length ? index : length;
        skip(&ahead);
    }
    if (is_array && length - count <= (table.mark == SERIAL_ARRAY ? HOLE_LIMIT : 0))
        write_array(writer, at, table, length);
    else
        write_map(writer, at, table, count);
}

static void write_bytes(struct writer *writer, cursor *at, struct table table) {
    struct slice bytes = {0};
    double type = table.mark == SERIAL_BIN ? 0 : NAN;
    for (uint32_t i = 0; i < table.pairs && !table.end && **at >= TAG_STRING; i++) {
        struct slice key = get_string(at, get_count(at));
        if (slice_is(key, "bytes") && **at >= TAG_STRING)
            bytes = get_string(at, get_count(at));
        else if (slice_is(key, "type") && is_number(**at))
            type = get_number(at, *(*at)++);
        else
            break;
    }
    bool intact = table.pairs == (table.mark == SERIAL_BIN ? 1 : 2) && bytes.bytes;
    if (!intact || !(type >= INT8_MIN && type <= INT8_MAX)) {
        writer->fault = "a bin or ext whose fields were changed";
    } else if (table.mark == SERIAL_BIN) {
        pack_binary(writer->out, bytes);
    } else {
        pack_ext(writer->out, bytes.size, (int8_t)type);
        buffer_append(writer->out, bytes);
    }
}

static void write_table(struct writer *writer, cursor *at, struct table table) {
    if (table.mark == SERIAL_BIN || table.mark == SERIAL_EXT) {
        write_bytes(writer, at, table);
        return;
    }
    if (++writer->depth > TAPE_DEPTH_LIMIT)
        writer->fault = "tables nested more than 32 deep";
    else if (table.end || (table.pairs ? is_number(**at) : table.mark == SERIAL_ARRAY))
        write_indexed(writer, at, table);
    else
        write_map(writer, at, table, table.pairs);
    writer->depth--;
}

static void write_value(struct writer *writer, cursor *at) {
    struct buffer **out = writer->out;
    uint32_t tag = get_count(at);
    if (tag >= TAG_STRING)
        pack_string(out, get_string(at, tag));
    else if (is_number(tag))
        pack_number(out, get_number(at, tag));
    else if (is_table(tag))
        write_table(writer, at, get_table(at, tag));
    else if (tag == TAG_TRUE)
        pack_true(out);
    else if (tag == TAG_FALSE)
        pack_false(out);
    else if (tag == TAG_NIL || tag == TAG_NULL)
        pack_nil(out);
    else if (tag == TAG_INT64)
        pack_int64(out, (int64_t)get_fixed(at, 8));
    else if (tag == TAG_UINT64)
        pack_uint64(out, get_fixed(at, 8));
    else
        writer->fault = "a pointer or a complex number";
}

const char *serial_to_msgpack(struct buffer **out, const uint8_t *serial) {
    struct writer writer = {.out = out};
    write_value(&writer, &serial);
    return writer.fault;
}
