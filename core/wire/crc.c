#include "wire/crc.h"

#include <byteswap.h>
#include <endian.h>

static uint32_t mask_of(uint32_t width) {
    return (uint32_t)((UINT64_C(1) << width) - 1);
}

static uint32_t reflect(uint32_t value, uint32_t width) {
    uint32_t reflected = 0;
    for (uint32_t bit = 0; bit < width; bit++, value >>= 1)
        reflected = reflected << 1 | (value & 1);
    return reflected;
}

/* The register's next byte is always its lowest, so that one loop serves every model. For that, a
 * register that is not reflected has its bytes in reverse order. */
static uint32_t to_register(const struct crc_model *model, uint32_t value) {
    return model->refin ? reflect(value, model->width) : bswap_32(value << (32 - model->width));
}

static uint32_t add_byte(const struct crc *crc, uint32_t value, uint8_t byte) {
    return value >> 8 ^ crc->tables[0][(value ^ byte) & 0xff];
}

static void fill_tables(struct crc *crc) {
    bool is_reflected = crc->model.refin;
    uint32_t poly = to_register(&crc->model, crc->model.poly);
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t value = is_reflected ? byte : byte << 24;
        for (int bit = 0; bit < 8; bit++)
            value = is_reflected ? value >> 1 ^ (value & 1 ? poly : 0)
                                 : value << 1 ^ (value >> 31 ? bswap_32(poly) : 0);
        crc->tables[0][byte] = is_reflected ? value : bswap_32(value);
    }
    for (size_t i = 1; i < 4; i++)
        for (size_t byte = 0; byte < 256; byte++)
            crc->tables[i][byte] = add_byte(crc, crc->tables[i - 1][byte], 0);
}

bool crc_by_model(struct crc *crc, struct crc_model model, struct error *error) {
    if (model.width < 8 || model.width > 32)
        return error_set(error, "a CRC's width must be 8 to 32 bits, not %u", model.width);
    if ((model.poly | model.init | model.xorout) & ~mask_of(model.width))
        return error_set(error, "poly, init and xorout must fit in the CRC's %u bits", model.width);
    if (!(model.poly & 1))
        return error_set(error, "poly 0x%x is even, so it is probably reflected: try 0x%x",
                         model.poly, reflect(model.poly, model.width));

    *crc = (struct crc){CRC_POLYNOMIAL, model, to_register(&model, model.init)};
    fill_tables(crc);
    return true;
}

/* This is "slicing by 4": the four lookups of a word do not wait for each other. */
static uint32_t remainder_of(const struct crc *crc, struct slice bytes) {
    const struct crc_model *model = &crc->model;
    uint32_t value = crc->start, word;
    size_t at = 0;
    for (; at + sizeof word <= bytes.size; at += sizeof word) {
        memcpy(&word, bytes.bytes + at, sizeof word);
        value ^= le32toh(word);
        value = crc->tables[3][value & 0xff] ^ crc->tables[2][value >> 8 & 0xff] ^
                crc->tables[1][value >> 16 & 0xff] ^ crc->tables[0][value >> 24];
    }
    for (; at < bytes.size; at++)
        value = add_byte(crc, value, bytes.bytes[at]);
    if (!model->refin)
        value = bswap_32(value) >> (32 - model->width);
    return model->refin == model->refout ? value : reflect(value, model->width);
}

uint32_t crc_of(const struct crc *crc, struct slice bytes) {
    uint32_t value = 0;
    if (crc->kind == CRC_POLYNOMIAL) {
        value = remainder_of(crc, bytes);
    } else if (crc->kind == CRC_XOR) {
        for (size_t i = 0; i < bytes.size; i++)
            value ^= bytes.bytes[i];
    } else {
        for (size_t i = 0; i < bytes.size; i++)
            value += bytes.bytes[i];
    }
    if (crc->kind == CRC_NEGATED_SUM)
        value = -value;
    return (value ^ crc->model.xorout) & mask_of(crc->model.width);
}
