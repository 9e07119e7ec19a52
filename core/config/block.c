#include "config/block.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/spelling.h"
#include "vm/lexer.h"

size_t block_count(const struct config *config, const struct option_table *table) {
    return table->named ? *(size_t *)config_member(config, table->count_offset) : 1;
}

struct block block_at(const struct config *config, const struct option_table *table, size_t i) {
    void *values = config_member(config, table->offset);
    if (table->named)
        values = *(char **)values + i * table->block_size;
    return (struct block){table, values, &config->source};
}

struct block block_add(struct config *config, const struct option_table *table, struct slice name) {
    size_t *count = config_member(config, table->count_offset);
    void **blocks = config_member(config, table->offset);
    *blocks = memory_resize(*blocks, ++*count * table->block_size);
    struct block block = block_at(config, table, *count - 1);
    memset(block.values, 0, table->block_size);
    block.values->name = memory_copy(name.bytes, name.size);
    block.values->holders = memory_new(1, sizeof *block.values->holders);
    *block.values->holders = 1;
    return block;
}

/* Other servers call the second key by the first name, which no rule of spelling would find. */
static const char *const SYNONYMS[][2] = {{"port", "listen"},    {"host", "listen"},
                                          {"address", "listen"}, {"bind", "listen"},
                                          {"url", "webhook"},    {"ssl", "tls"}};

static bool is_synonym(const char *typed, const char *name) {
    for (size_t i = 0; i < COUNT_OF(SYNONYMS); i++)
        if (!strcmp(SYNONYMS[i][0], typed) && !strcmp(SYNONYMS[i][1], name))
            return true;
    return false;
}

/* Only options that have all of `traits` are searched. */
static const struct option *find(const struct option_table *table, const char *key, unsigned traits,
                                 struct error *error) {
    struct spelling spelling = {.typed = key};
    for (const struct option *row = table->options; row < table->options + table->count; row++) {
        if ((row->traits & traits) != traits)
            continue;
        if (!strcmp(row->name, key))
            return row;
        spelling_offer(&spelling, row->name);
        if (is_synonym(key, row->name))
            spelling = (struct spelling){.typed = key, .nearest = row->name};
    }
    spelling_complain(&spelling, "key", error);
    if (!spelling.nearest)
        error_set(error, "%s (`moongate options` lists the keys)", error->text);
    return NULL;
}

static uint64_t bit_of(const struct option_table *table, const struct option *option) {
    return 1ULL << (option - table->options);
}

static bool read_value(const struct option *option, struct config_block *values, lua_State *lua,
                       const char *path, struct error *error) {
    return option_read(option, values, lua, path, error) ||
           error_set(error, "\"%s\" %s", option->name, error->text);
}

static struct block nested(const struct block *outer, const struct option *option) {
    return (struct block){option->table, option_field(option, outer->values), outer->source, outer};
}

static struct block named(const struct block *outer, const struct option *option, size_t i) {
    const struct config_list *list = option_field(option, outer->values);
    void *values = (char *)list->items + i * option->table->block_size;
    return (struct block){option->table, values, outer->source, outer};
}

struct block block_named(const struct block *outer, const char *key, size_t i) {
    return named(outer, find(outer->table, key, 0, &(struct error){0}), i);
}

struct block block_nested(const struct block *outer, const char *key) {
    return nested(outer, find(outer->table, key, 0, &(struct error){0}));
}

void block_defaults(struct block block) {
    for (size_t i = 0; i < block.table->count; i++) {
        const struct option *option = &block.table->options[i];
        if (option->traits & OPTION_NAMED)
            continue;
        if (option->table)
            block_defaults(nested(&block, option));
        else
            option_default(option, block.values, block.source->path);
    }
}

static bool read_nested(struct block block, lua_State *lua, struct error *error) {
    int from = block.outer->values->line;
    int line = lexer_find_key(block.source->text, block.table->name, from);
    block.values->line = line ? line : 1;
    return block_read(block, lua, error);
}

static bool read_named(const struct block *outer, const struct option *option, lua_State *lua,
                       struct error *error) {
    struct config_list *list = option_field(option, outer->values);
    int from = lexer_find_key(outer->source->text, option->name, outer->values->line);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING || !lua_istable(lua, -1))
            return block_fail(*outer, option->name, error, "write each of \"%s\" as NAME = { ... }",
                              option->name);
        list->items = memory_resize(list->items, ++list->count * option->table->block_size);
        struct block block = named(outer, option, list->count - 1);
        memset(block.values, 0, option->table->block_size);
        block.values->name = memory_copy(lua_tostring(lua, -2), lua_objlen(lua, -2));
        block.values->line = lexer_find_key(outer->source->text, block.values->name, from);
        block_defaults(block);
        if (!block_read(block, lua, error))
            return false;
    }
    return true;
}

bool block_read(struct block block, lua_State *lua, struct error *error) {
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING)
            return block_fail(block, NULL, error, "a value has no key; write key = value");
        const char *key = lua_tostring(lua, -2);
        const struct option *option = find(block.table, key, 0, error);
        if (!option || !read_value(option, block.values, lua, block.source->path, error))
            return block_blame(block, key, error);
        if (option->traits & OPTION_NAMED
                ? !read_named(&block, option, lua, error)
                : option->table && !read_nested(nested(&block, option), lua, error))
            return false;
        block.values->given |= bit_of(block.table, option);
    }
    for (size_t i = 0; i < block.table->count; i++) {
        const struct option *option = &block.table->options[i];
        if (option->traits & OPTION_REQUIRED && !block_gives(block, option->name))
            return block_fail(block, NULL, error, "\"%s\" is missing", option->name);
    }
    return true;
}

bool block_gives(struct block block, const char *key) {
    return block.values->given & bit_of(block.table, find(block.table, key, 0, &(struct error){0}));
}

bool block_blame(struct block block, const char *key, struct error *error) {
    const struct config_block *values = block.values;
    int line = key ? lexer_find_key(block.source->text, key, values->line) : values->line;
    for (const struct block *at = &block; at; at = at->outer) {
        if (at->values->name)
            error_set(error, "%s \"%s\": %s", at->table->name, at->values->name, error->text);
        else
            error_set(error, "%s: %s", at->table->name, error->text);
    }
    return error_set(error, "%s:%d: %s", block.source->path, line ? line : 1, error->text);
}

bool block_fail(struct block block, const char *key, struct error *error, const char *format, ...) {
    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    *error = cause;
    return block_blame(block, key, error);
}

bool block_check_reload(struct block block, const struct config_block *old, struct error *error) {
    for (size_t i = 0; i < block.table->count; i++) {
        const struct option *option = &block.table->options[i];
        /* A default that is worked out, such as from the CPU quota, keeps its first value. */
        if (option->traits & OPTION_FIXED && option->type == OPTION_COUNT && option->usual_text &&
            !((block.values->given | old->given) & bit_of(block.table, option)))
            memcpy(option_field(option, block.values), option_field(option, old), sizeof(uint32_t));
        if (option->traits & OPTION_FIXED && !option_equal(option, block.values, old))
            return block_fail(block, option->name, error, "changing \"%s\" " NEEDS_RESTART,
                              option->name);
        if (option->table && !(option->traits & OPTION_NAMED) &&
            !block_check_reload(nested(&block, option), option_field(option, old), error))
            return false;
    }
    return true;
}

static void free_named(const struct block *outer, const struct option *option) {
    const struct config_list *list = option_field(option, outer->values);
    for (size_t i = 0; i < list->count; i++)
        block_free(named(outer, option, i));
    free(list->items);
}

void block_free(struct block block) {
    for (size_t i = 0; i < block.table->count; i++) {
        const struct option *option = &block.table->options[i];
        if (option->traits & OPTION_NAMED)
            free_named(&block, option);
        else if (option->table)
            block_free(nested(&block, option));
        else
            option_free(option, block.values);
    }
    free(block.values->name);
}

bool config_propose(struct listener_config *listener, lua_State *lua, int index,
                    struct error *error) {
    struct listener_config overruled = {0};
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1)) {
        const struct option *option =
            find(&LISTENER_OPTIONS, lua_tostring(lua, -2), OPTION_PROPOSABLE, error);
        if (!option)
            return false;
        bool given = listener->block.given & bit_of(&LISTENER_OPTIONS, option);
        if (!read_value(option, given ? &overruled.block : &listener->block, lua, "", error))
            return false;
    }
    return true;
}
