#include "wire/integers.h"

/* A form says where an integer lies in the eight bytes that start at its tag. */
struct form {
    uint8_t size; /* in bits, with the tag; 0 if it is no such integer */
    uint8_t above, unused;
    uint32_t sign;
};

#define FORM(above, bits, is_signed)                                                               \
    { (above) + (bits), above, 64 - (bits), (is_signed)*1U << ((bits)-1) }
static const struct form FORMS[256] = {
    [0x00 ... 0x7f] = FORM(0, 8, true), [0xe0 ... 0xff] = FORM(0, 8, true),
    [0xcc] = FORM(8, 8, false),         [0xd0] = FORM(8, 8, true),
    [0xcd] = FORM(8, 16, false),        [0xd1] = FORM(8, 16, true),
    [0xce] = FORM(8, 32, false),        [0xd2] = FORM(8, 32, true),
};

/* Leaving a run costs a mispredicted branch, which takes as long as RUN_COST integers without
 * branches. Runs may save up to CREDIT_LIMIT for that. Once it is spent, a stretch of integers is
 * read without branches before the next try, and each stretch is longer than the last. */
enum { RUN_COST = 6, CREDIT_LIMIT = 64, FIRST_STRETCH = 16 };

/* Eight bytes can be loaded from each integer that goes before `last`. */
struct cursor {
    const uint8_t *at;
    struct tape_item *item, *last;
};

/* Returns the eight bytes that start at the integer's tag. */
ITEM_INLINE uint64_t read_one(struct cursor *cursor, const struct form *form) {
    uint64_t word;
    word = le64toh(*(uint64_t *)memcpy(&word, cursor->at, sizeof word));
    uint64_t bits = __builtin_bswap64(word) << form->above >> form->unused;
    item_number(cursor->item++, (double)((int64_t)(bits ^ form->sign) - form->sign));
    cursor->at += form->size / 8;
    return word;
}

/* Reads integers of any width. Each one's place waits for the one before it, but no branch depends
 * on the data. Returns false at an item that is no such integer. */
ITEM_INLINE bool read_mixed(struct cursor *cursor, const struct tape_item *last) {
    for (size_t tag = *cursor->at; cursor->item < last;) {
        const struct form *form = &FORMS[tag];
        if (!form->size)
            return false;
        tag = read_one(cursor, form) >> form->size & 0xff; /* quicker than loading the next tag */
    }
    return true;
}

/* Reads for as long as most integers have the tag `usual`, where 0 stands for every fixint. The
 * CPU then predicts each one's place, and works on several at once. */
ITEM_INLINE void read_runs(struct cursor *cursor, uint8_t usual) {
    for (ptrdiff_t credit = 2 * RUN_COST; credit >= 0; credit -= RUN_COST) {
        const struct tape_item *first = cursor->item;
        while (usual ? *cursor->at == usual : (int8_t)*cursor->at >= -32) {
            read_one(cursor, &FORMS[usual]);
            if (cursor->item == cursor->last)
                return;
        }
        if (!read_mixed(cursor, cursor->item + 1) || cursor->item == cursor->last)
            return;
        credit += cursor->item - first;
        credit = credit < CREDIT_LIMIT ? credit : CREDIT_LIMIT;
    }
}

/* Returns false at an item that is no integer of up to 32 bits. */
ITEM_INLINE bool read_all(struct cursor *cursor) {
    for (ptrdiff_t stretch = FIRST_STRETCH; cursor->item < cursor->last; stretch *= 4) {
        // clang-format off
        switch (*cursor->at) { /* each case gets a loop of its own, with constant shifts */
        case 0xcc: read_runs(cursor, 0xcc); break;
        case 0xcd: read_runs(cursor, 0xcd); break;
        case 0xce: read_runs(cursor, 0xce); break;
        case 0xd0: read_runs(cursor, 0xd0); break;
        case 0xd1: read_runs(cursor, 0xd1); break;
        case 0xd2: read_runs(cursor, 0xd2); break;
        default:   read_runs(cursor, 0);
        }
        // clang-format on
        ptrdiff_t left = cursor->last - cursor->item;
        if (left && !read_mixed(cursor, cursor->item + (left < stretch ? left : stretch)))
            return false;
    }
    return true;
}

uint32_t integers_read(struct input *in, struct tape_item *items, uint32_t count) {
    struct cursor cursor = {in->at, items};
    do {
        size_t safe = (size_t)(in->end - cursor.at) / sizeof(uint64_t);
        size_t left = (size_t)(items + count - cursor.item);
        cursor.last = cursor.item + (safe < left ? safe : left);
    } while (cursor.item < cursor.last && read_all(&cursor));
    in->at = cursor.at;
    return (uint32_t)(cursor.item - items);
}
