#include "wire/crc_catalogue.h"

#include <ctype.h>

#include "base/memory.h"
#include "base/spelling.h"

static const struct crc_entry ENTRIES[] = {
    {"crc8/autosar", {8, 0x2f, 0xff, false, false, 0xff}},
    {"crc8/bluetooth", {8, 0xa7, 0x00, true, true, 0x00}},
    {"crc8/cdma2000", {8, 0x9b, 0xff, false, false, 0x00}},
    {"crc8/darc", {8, 0x39, 0x00, true, true, 0x00}},
    {"crc8/dvb-s2", {8, 0xd5, 0x00, false, false, 0x00}},
    {"crc8/gsm-a", {8, 0x1d, 0x00, false, false, 0x00}},
    {"crc8/gsm-b", {8, 0x49, 0x00, false, false, 0xff}},
    {"crc8/hitag", {8, 0x1d, 0xff, false, false, 0x00}},
    {"crc8/i-432-1", {8, 0x07, 0x00, false, false, 0x55}},
    {"crc8/i-code", {8, 0x1d, 0xfd, false, false, 0x00}},
    {"crc8/lte", {8, 0x9b, 0x00, false, false, 0x00}},
    {"crc8/maxim-dow", {8, 0x31, 0x00, true, true, 0x00}},
    {"crc8/mifare-mad", {8, 0x1d, 0xc7, false, false, 0x00}},
    {"crc8/nrsc-5", {8, 0x31, 0xff, false, false, 0x00}},
    {"crc8/opensafety", {8, 0x2f, 0x00, false, false, 0x00}},
    {"crc8/rohc", {8, 0x07, 0xff, true, true, 0x00}},
    {"crc8/sae-j1850", {8, 0x1d, 0xff, false, false, 0xff}},
    {"crc8/smbus", {8, 0x07, 0x00, false, false, 0x00}},
    {"crc8/tech-3250", {8, 0x1d, 0xff, true, true, 0x00}},
    {"crc8/wcdma", {8, 0x9b, 0x00, true, true, 0x00}},
    {"crc10/atm", {10, 0x233, 0x000, false, false, 0x000}},
    {"crc10/cdma2000", {10, 0x3d9, 0x3ff, false, false, 0x000}},
    {"crc10/gsm", {10, 0x175, 0x000, false, false, 0x3ff}},
    {"crc11/flexray", {11, 0x385, 0x01a, false, false, 0x000}},
    {"crc11/umts", {11, 0x307, 0x000, false, false, 0x000}},
    {"crc12/cdma2000", {12, 0xf13, 0xfff, false, false, 0x000}},
    {"crc12/dect", {12, 0x80f, 0x000, false, false, 0x000}},
    {"crc12/gsm", {12, 0xd31, 0x000, false, false, 0xfff}},
    {"crc12/umts", {12, 0x80f, 0x000, false, true, 0x000}},
    {"crc13/bbc", {13, 0x1cf5, 0x0000, false, false, 0x0000}},
    {"crc14/darc", {14, 0x0805, 0x0000, true, true, 0x0000}},
    {"crc14/gsm", {14, 0x202d, 0x0000, false, false, 0x3fff}},
    {"crc15/can", {15, 0x4599, 0x0000, false, false, 0x0000}},
    {"crc15/mpt1327", {15, 0x6815, 0x0000, false, false, 0x0001}},
    {"crc16/arc", {16, 0x8005, 0x0000, true, true, 0x0000}},
    {"crc16/cdma2000", {16, 0xc867, 0xffff, false, false, 0x0000}},
    {"crc16/cms", {16, 0x8005, 0xffff, false, false, 0x0000}},
    {"crc16/dds-110", {16, 0x8005, 0x800d, false, false, 0x0000}},
    {"crc16/dect-r", {16, 0x0589, 0x0000, false, false, 0x0001}},
    {"crc16/dect-x", {16, 0x0589, 0x0000, false, false, 0x0000}},
    {"crc16/dnp", {16, 0x3d65, 0x0000, true, true, 0xffff}},
    {"crc16/en-13757", {16, 0x3d65, 0x0000, false, false, 0xffff}},
    {"crc16/genibus", {16, 0x1021, 0xffff, false, false, 0xffff}},
    {"crc16/gsm", {16, 0x1021, 0x0000, false, false, 0xffff}},
    {"crc16/ibm-3740", {16, 0x1021, 0xffff, false, false, 0x0000}},
    {"crc16/ibm-sdlc", {16, 0x1021, 0xffff, true, true, 0xffff}},
    {"crc16/iso-iec-14443-3-a", {16, 0x1021, 0xc6c6, true, true, 0x0000}},
    {"crc16/kermit", {16, 0x1021, 0x0000, true, true, 0x0000}},
    {"crc16/lj1200", {16, 0x6f63, 0x0000, false, false, 0x0000}},
    {"crc16/m17", {16, 0x5935, 0xffff, false, false, 0x0000}},
    {"crc16/maxim-dow", {16, 0x8005, 0x0000, true, true, 0xffff}},
    {"crc16/mcrf4xx", {16, 0x1021, 0xffff, true, true, 0x0000}},
    {"crc16/modbus", {16, 0x8005, 0xffff, true, true, 0x0000}},
    {"crc16/nrsc-5", {16, 0x080b, 0xffff, true, true, 0x0000}},
    {"crc16/opensafety-a", {16, 0x5935, 0x0000, false, false, 0x0000}},
    {"crc16/opensafety-b", {16, 0x755b, 0x0000, false, false, 0x0000}},
    {"crc16/profibus", {16, 0x1dcf, 0xffff, false, false, 0xffff}},
    {"crc16/riello", {16, 0x1021, 0xb2aa, true, true, 0x0000}},
    {"crc16/spi-fujitsu", {16, 0x1021, 0x1d0f, false, false, 0x0000}},
    {"crc16/t10-dif", {16, 0x8bb7, 0x0000, false, false, 0x0000}},
    {"crc16/teledisk", {16, 0xa097, 0x0000, false, false, 0x0000}},
    {"crc16/tms37157", {16, 0x1021, 0x89ec, true, true, 0x0000}},
    {"crc16/umts", {16, 0x8005, 0x0000, false, false, 0x0000}},
    {"crc16/usb", {16, 0x8005, 0xffff, true, true, 0xffff}},
    {"crc16/xmodem", {16, 0x1021, 0x0000, false, false, 0x0000}},
    {"crc17/can-fd", {17, 0x1685b, 0x00000, false, false, 0x00000}},
    {"crc21/can-fd", {21, 0x102899, 0x000000, false, false, 0x000000}},
    {"crc24/ble", {24, 0x00065b, 0x555555, true, true, 0x000000}},
    {"crc24/flexray-a", {24, 0x5d6dcb, 0xfedcba, false, false, 0x000000}},
    {"crc24/flexray-b", {24, 0x5d6dcb, 0xabcdef, false, false, 0x000000}},
    {"crc24/interlaken", {24, 0x328b63, 0xffffff, false, false, 0xffffff}},
    {"crc24/lte-a", {24, 0x864cfb, 0x000000, false, false, 0x000000}},
    {"crc24/lte-b", {24, 0x800063, 0x000000, false, false, 0x000000}},
    {"crc24/openpgp", {24, 0x864cfb, 0xb704ce, false, false, 0x000000}},
    {"crc24/os-9", {24, 0x800063, 0xffffff, false, false, 0xffffff}},
    {"crc30/cdma", {30, 0x2030b9c7, 0x3fffffff, false, false, 0x3fffffff}},
    {"crc31/philips", {31, 0x04c11db7, 0x7fffffff, false, false, 0x7fffffff}},
    {"crc32/aixm", {32, 0x814141ab, 0x00000000, false, false, 0x00000000}},
    {"crc32/autosar", {32, 0xf4acfb13, 0xffffffff, true, true, 0xffffffff}},
    {"crc32/base91-d", {32, 0xa833982b, 0xffffffff, true, true, 0xffffffff}},
    {"crc32/bzip2", {32, 0x04c11db7, 0xffffffff, false, false, 0xffffffff}},
    {"crc32/cd-rom-edc", {32, 0x8001801b, 0x00000000, true, true, 0x00000000}},
    {"crc32/cksum", {32, 0x04c11db7, 0x00000000, false, false, 0xffffffff}},
    {"crc32/iscsi", {32, 0x1edc6f41, 0xffffffff, true, true, 0xffffffff}},
    {"crc32/iso-hdlc", {32, 0x04c11db7, 0xffffffff, true, true, 0xffffffff}},
    {"crc32/jamcrc", {32, 0x04c11db7, 0xffffffff, true, true, 0x00000000}},
    {"crc32/mef", {32, 0x741b8cd7, 0xffffffff, true, true, 0x00000000}},
    {"crc32/mpeg-2", {32, 0x04c11db7, 0xffffffff, false, false, 0x00000000}},
    {"crc32/xfer", {32, 0x000000af, 0x00000000, false, false, 0x00000000}},
    {"xor8", {.width = 8}, CRC_XOR},
    {"sum8", {.width = 8}, CRC_SUM},
    {"sum8/inverted", {.width = 8, .xorout = 0xff}, CRC_SUM},
    {"sum8/negated", {.width = 8}, CRC_NEGATED_SUM},
    {"sum16", {.width = 16}, CRC_SUM},
    {"sum16/inverted", {.width = 16, .xorout = 0xffff}, CRC_SUM},
    {"sum16/negated", {.width = 16}, CRC_NEGATED_SUM},
    {"sum32", {.width = 32}, CRC_SUM},
    {"sum32/inverted", {.width = 32, .xorout = 0xffffffff}, CRC_SUM},
    {"sum32/negated", {.width = 32}, CRC_NEGATED_SUM},
};

static const struct {
    const char *alias, *name;
} ALIASES[] = {
    {"crc8", "crc8/smbus"},
    {"crc8/itu", "crc8/i-432-1"},
    {"crc8/maxim", "crc8/maxim-dow"},
    {"crc8/dallas", "crc8/maxim-dow"},
    {"dow-crc", "crc8/maxim-dow"},
    {"crc8/aes", "crc8/tech-3250"},
    {"crc8/ebu", "crc8/tech-3250"},
    {"crc10", "crc10/atm"},
    {"crc10/i-610", "crc10/atm"},
    {"crc11", "crc11/flexray"},
    {"x-crc12", "crc12/dect"},
    {"crc12/3gpp", "crc12/umts"},
    {"crc15", "crc15/can"},
    {"crc16", "crc16/arc"},
    {"arc", "crc16/arc"},
    {"crc16/lha", "crc16/arc"},
    {"crc16/ibm", "crc16/arc"},
    {"crc-ibm", "crc16/arc"},
    {"r-crc16", "crc16/dect-r"},
    {"x-crc16", "crc16/dect-x"},
    {"crc16/darc", "crc16/genibus"},
    {"crc16/epc", "crc16/genibus"},
    {"crc16/epc-c1g2", "crc16/genibus"},
    {"crc16/i-code", "crc16/genibus"},
    {"crc16/autosar", "crc16/ibm-3740"},
    {"crc16/ccitt-false", "crc16/ibm-3740"},
    {"crc16/x25", "crc16/ibm-sdlc"},
    {"x25", "crc16/ibm-sdlc"},
    {"crc16/iso-hdlc", "crc16/ibm-sdlc"},
    {"crc16/iso-iec-14443-3-b", "crc16/ibm-sdlc"},
    {"crc-b", "crc16/ibm-sdlc"},
    {"crc-itu", "crc16/ibm-sdlc"},
    {"crc-a", "crc16/iso-iec-14443-3-a"},
    {"kermit", "crc16/kermit"},
    {"crc16/bluetooth", "crc16/kermit"},
    {"crc16/ccitt", "crc16/kermit"},
    {"crc16/ccitt-true", "crc16/kermit"},
    {"crc16/v-41-lsb", "crc16/kermit"},
    {"crc-ccitt", "crc16/kermit"},
    {"crc16/maxim", "crc16/maxim-dow"},
    {"modbus", "crc16/modbus"},
    {"crc16/iec-61158-2", "crc16/profibus"},
    {"crc16/aug-ccitt", "crc16/spi-fujitsu"},
    {"crc16/buypass", "crc16/umts"},
    {"crc16/verifone", "crc16/umts"},
    {"xmodem", "crc16/xmodem"},
    {"zmodem", "crc16/xmodem"},
    {"crc16/acorn", "crc16/xmodem"},
    {"crc16/lte", "crc16/xmodem"},
    {"crc16/v-41-msb", "crc16/xmodem"},
    {"crc24", "crc24/openpgp"},
    {"crc32q", "crc32/aixm"},
    {"crc32d", "crc32/base91-d"},
    {"crc32/aal5", "crc32/bzip2"},
    {"crc32/dect-b", "crc32/bzip2"},
    {"b-crc32", "crc32/bzip2"},
    {"cksum", "crc32/cksum"},
    {"crc32/posix", "crc32/cksum"},
    {"crc32c", "crc32/iscsi"},
    {"crc32/base91-c", "crc32/iscsi"},
    {"crc32/castagnoli", "crc32/iscsi"},
    {"crc32/interlaken", "crc32/iscsi"},
    {"crc32/nvme", "crc32/iscsi"},
    {"crc32", "crc32/iso-hdlc"},
    {"crc32/adccp", "crc32/iso-hdlc"},
    {"crc32/v-42", "crc32/iso-hdlc"},
    {"crc32/xz", "crc32/iso-hdlc"},
    {"pkzip", "crc32/iso-hdlc"},
    {"jamcrc", "crc32/jamcrc"},
    {"xfer", "crc32/xfer"},
    {"xor", "xor8"},
    {"bcc", "xor8"},
    {"lrc", "sum8/negated"},
    {"lrc8", "sum8/negated"},
};

static const char *skip_punctuation(const char *text) {
    return text + strspn(text, "-_/. ");
}

static bool same_name(const char *typed, const char *name) {
    for (;; typed++, name++) {
        typed = skip_punctuation(typed);
        name = skip_punctuation(name);
        if (tolower((unsigned char)*typed) != *name)
            return false;
        if (!*name)
            return true;
    }
}

const struct crc_entry *crc_catalogue_find(const char *name, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(ALIASES); i++)
        if (same_name(name, ALIASES[i].alias))
            name = ALIASES[i].name;
    for (size_t i = 0; i < COUNT_OF(ENTRIES); i++)
        if (same_name(name, ENTRIES[i].name))
            return &ENTRIES[i];

    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(ENTRIES); i++)
        spelling_offer(&spelling, ENTRIES[i].name);
    for (size_t i = 0; i < COUNT_OF(ALIASES); i++)
        spelling_offer(&spelling, ALIASES[i].alias);
    spelling_complain(&spelling, "check", error);
    return NULL;
}
