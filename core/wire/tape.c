/* msgpack-c's parser is a template: it calls the `on_*` functions below and builds no tree. */
#include "wire/tape.h"

#include <math.h>
#include <msgpack/unpack.h>
#include <msgpack/unpack_define.h>

#include "base/memory.h"

_Static_assert(MSGPACK_EMBED_STACK_SIZE == TAPE_DEPTH_LIMIT, "the parser sets the depth limit");

enum { CUT_SHORT = -10, NAN_KEY = -11 };

struct reader {
    struct tape_item *next;
    size_t unclaimed; /* values take a byte or more, so all counts together cannot pass this */
};

typedef struct tape_item *item_ref;

static inline int add(struct reader *reader, item_ref *ref, struct tape_item item) {
    *ref = reader->next++;
    **ref = item;
    return 0;
}

static inline int add_number(struct reader *reader, double number, item_ref *ref) {
    return add(reader, ref, (struct tape_item){TAPE_NUMBER, .number = number});
}

static inline int on_double(struct reader *reader, double number, item_ref *ref) {
    /* LuaJIT keeps its type tags in NaNs, so a peer must not choose their bits. */
    return add_number(reader, isnan(number) ? NAN : number, ref);
}

static inline int on_uint64(struct reader *reader, uint64_t number, item_ref *ref) {
    if (number <= TAPE_EXACT_LIMIT)
        return add_number(reader, (double)number, ref);
    return add(reader, ref, (struct tape_item){TAPE_UINT, .u64 = number});
}

static inline int on_int64(struct reader *reader, int64_t number, item_ref *ref) {
    if (number >= 0)
        return on_uint64(reader, (uint64_t)number, ref);
    if (number >= -TAPE_EXACT_LIMIT)
        return add_number(reader, (double)number, ref);
    return add(reader, ref, (struct tape_item){TAPE_INT, .i64 = number});
}

static inline int add_container(struct reader *reader, struct tape_item item, size_t values,
                                item_ref *ref) {
    if (values > reader->unclaimed)
        return CUT_SHORT;
    reader->unclaimed -= values;
    return add(reader, ref, item);
}

static inline int on_array(struct reader *reader, uint32_t size, item_ref *ref) {
    struct tape_item item = {size ? TAPE_NUMBERS : TAPE_ARRAY, .size = size};
    return add_container(reader, item, size, ref);
}

static inline int on_map(struct reader *reader, uint32_t size, item_ref *ref) {
    return add_container(reader, (struct tape_item){TAPE_MAP, .size = size}, 2 * (size_t)size, ref);
}

static inline int note_array_item(item_ref array, item_ref item) {
    if (item->kind != TAPE_NUMBER)
        array->kind = TAPE_ARRAY;
    return 0;
}

static inline int check_key(item_ref key) {
    return key->kind == TAPE_NUMBER && isnan(key->number) ? NAN_KEY : 0;
}

static inline int add_ext(struct reader *reader, const char *at, uint32_t size, item_ref *ref) {
    if (size == 0) /* the parser adds one for the type, which wraps for the largest length */
        return CUT_SHORT;
    return add(reader, ref, (struct tape_item){TAPE_EXT, (int8_t)*at, size - 1, .bytes = at + 1});
}

#define on_root(reader) NULL
#define on_uint8 add_number
#define on_uint16 add_number
#define on_uint32 add_number
#define on_int8 add_number
#define on_int16 add_number
#define on_int32 add_number
#define on_float on_double
#define on_nil(reader, ref) add(reader, ref, (struct tape_item){.kind = TAPE_NIL})
#define on_true(reader, ref) add(reader, ref, (struct tape_item){TAPE_BOOL, .truth = true})
#define on_false(reader, ref) add(reader, ref, (struct tape_item){TAPE_BOOL, .truth = false})
/* For no bytes the parser may pass NULL, which memcpy and its like must not get. */
#define on_str(reader, base, at, count, ref)                                                       \
    add(reader, ref, (struct tape_item){TAPE_STR, .size = (count), .bytes = (count) ? (at) : ""})
#define on_bin(reader, base, at, count, ref)                                                       \
    add(reader, ref, (struct tape_item){TAPE_BIN, .size = (count), .bytes = (count) ? (at) : ""})
#define on_ext(reader, base, at, count, ref) add_ext(reader, at, count, ref)
#define on_array_item(reader, array, item) note_array_item(*(array), item)
#define on_map_item(reader, map, key, value) check_key(key)

#define msgpack_unpack_struct(name) struct parser##name
#define msgpack_unpack_func(type, name) static inline type parser##name
#define msgpack_unpack_callback(name) on##name
#define msgpack_unpack_object item_ref
#define msgpack_unpack_user struct reader
#include <msgpack/unpack_template.h>

static const char *describe(int status) {
    switch (status) {
    case 1:
        return "bytes follow the msgpack value";
    case MSGPACK_UNPACK_NOMEM_ERROR:
        return "the value is nested more than 32 deep";
    case MSGPACK_UNPACK_PARSE_ERROR:
        return "the byte 0xc1 is not msgpack";
    case NAN_KEY:
        return "a map has NaN as a key";
    default:
        return "the msgpack value is cut short";
    }
}

bool tape_prepare(struct tape *tape, size_t size) {
    /* Pages that no value reaches are never touched, so the worst case costs only addresses. */
    size_t room = size * sizeof(struct tape_item);
    if (size > TAPE_INPUT_LIMIT || (tape->storage && tape->storage->capacity >= room))
        return true;
    buffer_release(&tape->storage);
    return (tape->storage = buffer_acquire_workspace(room)) != NULL;
}

const char *tape_read(struct tape *tape, struct slice input) {
    if (input.size > TAPE_INPUT_LIMIT)
        return "the value is larger than 128 MiB";
    if (!input.size)
        input = slice_text("\xc0");
    if (!tape_prepare(tape, input.size))
        memory_granted(NULL);
    tape->items = (void *)tape->storage->bytes;

    struct parser_context parser;
    parser.user = (struct reader){.next = tape->items, .unclaimed = input.size - 1};
    parser_init(&parser);
    size_t used = 0;
    int status = parser_execute(&parser, (const char *)input.bytes, input.size, &used);
    tape->count = (size_t)(parser.user.next - tape->items);
    return status == 1 && used == input.size ? NULL : describe(status);
}

void tape_release(struct tape *tape) {
    buffer_release(&tape->storage);
    *tape = (struct tape){0};
}
