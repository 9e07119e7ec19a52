#include "base/address.h"

#include "test.h"

TEST(address_survives_text_and_sockets) {
    static const struct {
        const char *given, *shown;
        int family;
    } CASES[] = {
        {"127.0.0.1:9000", "127.0.0.1:9000", AF_INET},
        {"0.0.0.0:0", "0.0.0.0:0", AF_INET},
        {"localhost:80", "127.0.0.1:80", AF_INET},
        {"[::ffff:192.0.2.1]:1", "192.0.2.1:1", AF_INET},
        {"[0:0:0:0:0:0:0:1]:65535", "[::1]:65535", AF_INET6},
        {"[2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:65535",
         "[2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:65535", AF_INET6},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct address address;
        assert_true(address_parse(&address, CASES[i].given, &(struct error){0}));
        struct sockaddr_storage socket;
        address_to_socket(&address, &socket);
        assert_int_equal(socket.ss_family, CASES[i].family);
        struct address back = address_from_socket((struct sockaddr *)&socket);
        assert_memory_equal(&back, &address, sizeof address);
        back = address_from_short_form(address_short_form(&address));
        assert_int_equal(address_short_form(&address).size, CASES[i].family == AF_INET ? 6 : 18);
        assert_memory_equal(&back, &address, sizeof address);
        struct address_text shown = address_format(&back);
        assert_string_equal(shown.text, CASES[i].shown);
    }
}

TEST(address_refuses_malformed_text) {
    static const char *const CASES[] = {
        "",      "9000", ":9000",    "127.0.0.1",    "127.0.0.1:",    "127.0.0.1:http",
        "[::1]", "[]:1", "::1:9000", "127.0.0.1:-1", "127.0.0.1:80 ", "127.0.0.1:1234567",
    };
    struct error error;
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_false(address_parse(&(struct address){0}, CASES[i], &error));
        assert_contains(error.text, "is not an address like");
    }
    assert_false(address_parse(&(struct address){0}, "127.0.0.1:65536", &error));
    assert_contains(error.text, "over 65535");
}
