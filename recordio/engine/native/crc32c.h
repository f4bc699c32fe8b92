#ifndef RIO_CRC32C_H
#define RIO_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* Call once before the others. Returns the name of the method that this CPU gets. */
const char *rio_crc32c_init(void);

/* The CRC32C of `data`, continuing from `crc`, which is 0 at the start. */
extern uint32_t (*rio_crc32c)(uint32_t crc, const void *data, size_t size);

/* Copies and checksums in one pass, so the CRC is of the very bytes that arrive. */
extern uint32_t (*rio_crc32c_copy)(uint32_t crc, void *target, const void *data, size_t size);

/* The CRC32C of these two, little-endian: a frame's head, which must cost next to nothing. */
extern uint32_t (*rio_crc32c_pair)(uint64_t first, uint32_t second);

#endif
