#include "wire/crc.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "test.h"

static uint32_t check_value(const char *name) {
    struct crc crc;
    struct error error;
    if (!crc_by_name(&crc, name, &error))
        fail_msg("%s", error.text);
    return crc_of(&crc, LITERAL("123456789"));
}

TEST(crc_knows_names_as_people_type_them) {
    assert_int_equal(check_value("crc16/arc"), 0xbb3d);
    assert_int_equal(check_value("CRC-16/MODBUS"), 0x4b37);
    assert_int_equal(check_value("crc16_modbus"), 0x4b37);
    assert_int_equal(check_value("crc16/x25"), 0x906e);
    assert_int_equal(check_value("CRC-16/X-25"), 0x906e);
    assert_int_equal(check_value("CRC16-CCITT-FALSE"), 0x29b1);
    assert_int_equal(check_value("crc32"), 0xcbf43926);
    assert_int_equal(check_value("CRC-32C"), 0xe3069283);
}

TEST(crc_does_the_simple_sums) {
    assert_int_equal(check_value("xor8"), 0x31);
    assert_int_equal(check_value("sum8"), 0xdd);
    assert_int_equal(check_value("sum16"), 0x01dd);
    assert_int_equal(check_value("lrc"), 0x23);
    assert_int_equal(check_value("sum8/inverted"), 0x22);
    assert_int_equal(check_value("sum16/negated"), 0xfe23);
}

TEST(crc_says_what_is_wrong) {
    struct crc crc;
    struct error error;
    assert_false(crc_by_name(&crc, "crc16/modbsu", &error));
    assert_contains(error.text, "did you mean \"crc16/modbus\"");
    assert_false(crc_by_model(&crc, (struct crc_model){7, 0x09}, &error));
    assert_contains(error.text, "8 to 32 bits");
    assert_false(crc_by_model(&crc, (struct crc_model){16, 0x18005}, &error));
    assert_contains(error.text, "must fit");
    assert_false(crc_by_model(&crc, (struct crc_model){16, 0x8408}, &error));
    assert_contains(error.text, "try 0x1021");
}

TEST(crc32_agrees_with_zlib) {
    struct crc crc;
    struct error error;
    assert_true(crc_by_name(&crc, "crc32", &error));
    struct buffer *data = NULL;
    for (int i = 0; i < 50; i++) {
        test_append_random(&data, 1 + test_random_below(40));
        struct slice bytes = buffer_slice(data);
        assert_int_equal(crc_of(&crc, bytes), crc32_z(0, bytes.bytes, bytes.size));
    }
    buffer_release(&data);
}

static uint32_t crc_bit_by_bit(struct crc_model model, struct slice bytes) {
    uint64_t value = model.init, top = UINT64_C(1) << model.width;
    for (size_t i = 0; i < 8 * bytes.size; i++) {
        bool bit = bytes.bytes[i / 8] >> (model.refin ? i % 8 : 7 - i % 8) & 1;
        value = value << 1 ^ (bit ? top : 0);
        value ^= value & top ? top | model.poly : 0;
    }
    uint32_t result = 0;
    for (uint32_t i = 0; i < model.width; i++)
        result |= (uint32_t)(value >> i & 1) << (model.refout ? model.width - 1 - i : i);
    return result ^ model.xorout;
}

TEST(crc_of_any_width_and_reflection_follows_its_definition) {
    struct buffer *data = NULL;
    test_append_random(&data, 40);
    for (uint32_t round = 0; round < 1000; round++) {
        struct crc_model model = {.width = 8 + round % 25, .refin = round & 1, .refout = round & 2};
        uint64_t top = UINT64_C(1) << model.width;
        model.poly = (uint32_t)test_random_below(top) | 1;
        model.init = (uint32_t)test_random_below(top);
        model.xorout = (uint32_t)test_random_below(top);
        struct crc crc;
        struct error error;
        assert_true(crc_by_model(&crc, model, &error));
        struct slice bytes = slice_skip(buffer_slice(data), test_random_below(41));
        assert_int_equal(crc_of(&crc, bytes), crc_bit_by_bit(model, bytes));
    }
    buffer_release(&data);
}

static uint32_t number_after(const char *line, const char *key) {
    return (uint32_t)strtoull(strstr(line, key) + strlen(key), NULL, 0);
}

TEST(crc_matches_the_catalogue) {
    const char *folder = getenv("MOONGATE_VECTORS");
    if (!folder) {
        skip();
        return;
    }
    char line[1024];
    (void)snprintf(line, sizeof line, "%s/crc-catalogue.txt", folder);
    FILE *file = fopen(line, "re");
    assert_non_null(file);
    int checked = 0;
    while (fgets(line, sizeof line, file)) {
        uint32_t width = number_after(line, "width=");
        if (width < 8 || width > 32)
            continue;
        *strrchr(line, '"') = '\0';
        assert_int_equal(check_value(strchr(line, '"') + 1), number_after(line, "check="));
        checked++;
    }
    (void)fclose(file);
    assert_true(checked > 80);
}
