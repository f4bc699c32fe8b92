/* Checks crc32c.c by itself, so that it can be cross-compiled and run under an emulator. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "crc32c.h"

static uint32_t bit_by_bit(const uint8_t *data, size_t size) {
    uint32_t crc = ~0u;
    while (size--) {
        crc ^= *data++;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78u : 0);
    }
    return ~crc;
}

int main(void) {
    static uint8_t data[500000], copy[500000];
    const char *method = rio_crc32c_init();
    for (size_t i = 0; i < sizeof data; i++) data[i] = (uint8_t)rand();
    for (size_t size = 0; size < 490000; size += size < 4000 ? 1 : size / 23) {
        const uint8_t *start = data + size % 9;
        uint32_t expected = bit_by_bit(start, size);
        size_t half = size / 2;
        memset(copy, 0, size + 2);
        if (rio_crc32c(rio_crc32c(0, start, half), start + half, size - half) != expected ||
            rio_crc32c_copy(rio_crc32c_copy(0, copy + 1, start, half), copy + 1 + half, start + half,
                            size - half) != expected ||
            memcmp(copy + 1, start, size) || copy[size + 1]) {
            printf("%s is wrong for %zu bytes\n", method, size);
            return 1;
        }
    }
    if (rio_crc32c_pair(0x3837363534333231, 0x63626139) != bit_by_bit((uint8_t *)"123456789abc", 12))
        return 1;
    printf("%s\n", method);
    return 0;
}
