#include <math.h>

#include "vm/bindings.h"
#include "vm/vm.h"
#include "wire/base64.h"
#include "wire/charset.h"
#include "wire/crc.h"
#include "wire/hex.h"
#include "wire/pack.h"
#include "wire/text_fields.h"

void vm_hex(void *text, const uint8_t *bytes, size_t size) {
    hex_encode(text, slice_of(bytes, size));
}

bool vm_is_bcd(const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (bytes[i] > 0x99 || (bytes[i] & 0xf) > 9)
            return false;
    return true;
}

int vm_split(const uint8_t *text, size_t size, uint8_t separator, uint32_t *starts, size_t room) {
    return (int)text_split(slice_of(text, size), separator, starts, room);
}

double vm_number(const uint8_t *text, size_t size, int first, int last, int base) {
    if (first < 1 || last < first || (size_t)last > size)
        return NAN;
    struct slice part = slice_of(text + first - 1, (size_t)(last - first) + 1);
    return base ? text_digits(part, (unsigned)base) : text_decimal(part);
}

int vm_find_field(const void *starts, size_t size, int wanted, int first, int last) {
    const uint32_t *offsets = starts;
    int count = (int)(size / sizeof *offsets) - 1;
    for (int i = first > 1 ? first : 1; i <= last && i <= count; i++)
        if (offsets[i] - offsets[i - 1] - 1 == (uint32_t)wanted)
            return i;
    return 0;
}

bool vm_is_name(const uint8_t *text, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (text[i] < ' ' || text[i] == 0x7f)
            return false;
    return pack_is_utf8(slice_of(text, size));
}

double vm_crc(const struct crc *crc, const uint8_t *bytes, size_t size) {
    return crc_of(crc, slice_of(bytes, size));
}

static int decode(lua_State *lua, bool (*read)(struct buffer **, struct slice, struct error *)) {
    struct buffer *out = NULL;
    struct error error;
    bool done = read(&out, vm_check_slice(lua, 1), &error);
    return vm_return_buffer(lua, &out, done ? NULL : error.text);
}

static int core_hex_decode(lua_State *lua) {
    return decode(lua, hex_decode);
}

static int core_base64_decode(lua_State *lua) {
    return decode(lua, base64_decode);
}

static int core_base64_encode(lua_State *lua) {
    struct buffer *text = NULL;
    base64_encode(&text, vm_check_slice(lua, 1));
    return vm_return_buffer(lua, &text, NULL);
}

static int core_recode(lua_State *lua) {
    const char *charset = luaL_checkstring(lua, 1);
    struct slice input = vm_check_slice(lua, 2);
    struct buffer *out = NULL;
    struct error error;
    bool done = lua_toboolean(lua, 3) ? charset_encode(&out, charset, input, &error)
                                      : charset_decode(&out, charset, input, &error);
    return vm_return_buffer(lua, &out, done ? NULL : error.text);
}

/* The arguments are a name, or the fields of `struct crc_model` in order. */
static int core_crc(lua_State *lua) {
    struct crc crc;
    struct error error;
    bool made;
    if (lua_type(lua, 1) == LUA_TSTRING) {
        made = crc_by_name(&crc, lua_tostring(lua, 1), &error);
    } else {
        struct crc_model model = {vm_check_u32(lua, 1),  vm_check_u32(lua, 2),
                                  vm_check_u32(lua, 3),  lua_toboolean(lua, 4),
                                  lua_toboolean(lua, 5), vm_check_u32(lua, 6)};
        made = crc_by_model(&crc, model, &error);
    }
    if (!made)
        return vm_return_buffer(lua, &(struct buffer *){NULL}, error.text);
    *(struct crc *)lua_newuserdata(lua, sizeof crc) = crc;
    return 1;
}

void bytes_register(lua_State *lua) {
    static const luaL_Reg FUNCTIONS[] = {
        {"base64_decode", core_base64_decode},
        {"base64_encode", core_base64_encode},
        {"crc", core_crc},
        {"hex_decode", core_hex_decode},
        {"recode", core_recode},
        {0},
    };
    luaL_setfuncs(lua, FUNCTIONS, 0);
}
