extern "C" {
#include "wire/shortest_double.h"
}

#include <charconv>
#include <cmath>

static size_t write(char *text, double number, std::chars_format format) {
    return static_cast<size_t>(
        std::to_chars(text, text + SHORTEST_DOUBLE_SIZE, number, format).ptr - text);
}

size_t shortest_double(char text[SHORTEST_DOUBLE_SIZE], double number) {
    double size = std::fabs(number);
    if (size >= 1e-4 && size < 1e15)
        return write(text, number, std::chars_format::fixed);
    size_t written = write(text, number, std::chars_format::scientific);
    /* An exponent is left out if the digits reach as far as the point. */
    size_t digits = written - (number < 0) - (sizeof ".e+15" - 1);
    bool is_whole =
        size >= 1e15 && size < 1e17 && written > 16 && digits >= (size < 1e16 ? 16 : 17);
    return is_whole ? write(text, number, std::chars_format::fixed) : written;
}
