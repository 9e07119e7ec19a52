#include "vm/lexer.h"

#include <stdlib.h>

#include "test.h"

/* `expected` has each token's line, a letter for its kind, and its text. */
static void assert_tokens(const char *source, const char *expected) {
    struct buffer *text = NULL;
    struct lexer lexer = lexer_start(slice_text(source));
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        buffer_printf(&text, "%d%c:%.*s ", token.line, " wnso"[token.kind], (int)token.text.size,
                      token.text.bytes);
    assert_string_equal(test_text(&text), expected);
    buffer_release(&text);
}

TEST(lexer_splits_words_and_signs) {
    assert_tokens("", "");
    assert_tokens("a_1.é:b(-2)", "1w:a_1 1o:. 1w:é 1o:: 1w:b 1o:( 1o:- 1n:2 1o:) ");
    assert_tokens("1e-3-0x1e-.5 ..a...", "1n:1e-3 1o:- 1n:0x1e 1o:- 1n:.5 1o:.. 1w:a 1o:... ");
    assert_tokens("::a::::b::", "1o::: 1w:a 1o::: 1o::: 1w:b 1o::: ");
}

TEST(lexer_takes_a_string_whole) {
    assert_tokens("'a\\'\"' \"\\\\\" x", "1s:'a\\'\"' 1s:\"\\\\\" 1w:x ");
    assert_tokens("[=[ ]] \n ]==] ]=] [[]] t[a]",
                  "1s:[=[ ]] \n ]==] ]=] 2s:[[]] 2w:t 2o:[ 2w:a 2o:] ");
}

TEST(lexer_skips_comments_and_counts_lines) {
    assert_tokens("a -- b\nc --[=[ ]] \n ]=] d --[= e\nf --", "1w:a 2w:c 3w:d 4w:f ");
    assert_tokens("a\r\nb\rc\n\nd", "1w:a 2w:b 3w:c 5w:d ");
    assert_tokens("\xef\xbb\xbf#!lua '\n#a", "2o:# 2w:a ");
}

TEST(lexer_finds_a_key_outside_strings_and_comments) {
    struct slice source = slice_text("port = 1\n"
                                     "-- port = 2\n"
                                     "x = 'port = 3', export = port,\n"
                                     "port\n= 4");
    assert_int_equal(lexer_find_key(source, "port", 1), 1);
    assert_int_equal(lexer_find_key(source, "port", 2), 4);
    assert_int_equal(lexer_find_key(source, "host", 2), 2);
}

TEST(lexer_stays_inside_any_bytes) {
    static const char SIGNS[] = "[]=-'\"\\:#\r\n a1.e\xef";
    for (int round = 0; round < 20000; round++) {
        size_t size = 1 + test_random_below(12);
        uint8_t *source = memory_new(size, 1);
        for (size_t i = 0; i < size; i++)
            source[i] = (uint8_t)SIGNS[test_random_below(sizeof SIGNS)];
        struct lexer lexer = lexer_start(slice_of(source, size));
        for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
            assert_in_range(token.text.size, 1, (size_t)(source + size - token.text.bytes));
        assert_ptr_equal(lexer.at, source + size);
        free(source);
    }
}
