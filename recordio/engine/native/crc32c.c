/* CRC32C with the CPU's instruction (SSE4.2 or ARMv8, chosen at run time), or else by table. */
#include "crc32c.h"

#include <string.h>

#define POLYNOMIAL 0x82F63B78u
#define INLINE static inline __attribute__((always_inline))

uint32_t (*rio_crc32c)(uint32_t, const void *, size_t);
uint32_t (*rio_crc32c_copy)(uint32_t, void *, const void *, size_t);
uint32_t (*rio_crc32c_pair)(uint64_t, uint32_t);

static uint32_t byte_table[256];

static uint32_t by_table(uint32_t crc, const void *data, size_t size) {
    crc = ~crc;
    for (const uint8_t *at = data; size--; at++) crc = byte_table[(crc ^ *at) & 255] ^ (crc >> 8);
    return ~crc;
}

static uint32_t copy_by_table(uint32_t crc, void *target, const void *data, size_t size) {
    return by_table(crc, memcpy(target, data, size), size);
}

static uint32_t pair_by_table(uint64_t first, uint32_t second) {
    return by_table(by_table(0, &first, 8), &second, 4);
}

#if defined(__x86_64__)
#include <nmmintrin.h>
#define METHOD "sse4.2"
#define TARGET __attribute__((target("sse4.2")))
#define AVAILABLE __builtin_cpu_supports("sse4.2")
#define STEP8 _mm_crc32_u64
#define STEP4 _mm_crc32_u32
#define STEP1 _mm_crc32_u8
#elif defined(__aarch64__)
#define METHOD "armv8"
#ifdef __clang__
#define TARGET __attribute__((target("crc")))
#define STEP8 __builtin_arm_crc32cd
#define STEP4 __builtin_arm_crc32cw
#define STEP1 __builtin_arm_crc32cb
#else
#define TARGET __attribute__((target("+crc")))
#define STEP8 __builtin_aarch64_crc32cx
#define STEP4 __builtin_aarch64_crc32cw
#define STEP1 __builtin_aarch64_crc32cb
#endif
#ifdef __linux__
#include <sys/auxv.h>
#define AVAILABLE (getauxval(AT_HWCAP) & HWCAP_CRC32)
#else
#define AVAILABLE 1
#endif
#endif

#ifdef METHOD
/* The instruction takes three cycles, but one can start each cycle: so run three lanes at once. */
#define LANE 256
#define PREFETCH_AHEAD 2304

/* Memory delivers three streams that lie far apart faster than one, so long data gets long lanes,
 * each a multiple of LANE. Joining them costs more. */
#define SHORTEST_LONG_LANE (16 * LANE)
#define LONGEST_LANE (256 * LANE)
#define PREFETCH_IN_LANE 1024

/* lane_powers[n]: the factor that takes a CRC state past n lanes of zeros. */
static uint32_t lane_powers[LONGEST_LANE / LANE + 1];

/* shift_table[k][b]: what byte k of a CRC state, holding b, turns into after a lane of zeros. */
static uint32_t shift_table[4][256];

/* The state that n zero bytes turn into the initial one. */
static uint32_t state_before_zeros[8];

INLINE uint32_t past_lane(uint32_t state) {
    return shift_table[0][state & 255] ^ shift_table[1][(state >> 8) & 255] ^
           shift_table[2][(state >> 16) & 255] ^ shift_table[3][state >> 24];
}

/* Of polynomials, modulo the CRC's. */
static uint32_t multiply(uint32_t first, uint32_t second) {
    uint32_t product = 0;
    for (int bit = 31; bit >= 0; bit--) {
        product ^= second & -(first >> bit & 1);
        second = second >> 1 ^ (POLYNOMIAL & -(second & 1));
    }
    return product;
}

TARGET static void fill_tables(void) {
    uint32_t before = ~0u;
    for (int n = 0; n < 8; n++) {
        state_before_zeros[n] = before;
        for (int bit = 0; bit < 8; bit++)
            before = before >> 31 ? (before ^ POLYNOMIAL) << 1 | 1 : before << 1;
    }
    for (int k = 0; k < 4; k++)
        for (uint32_t b = 0; b < 256; b++) {
            uint64_t state = b << (8 * k);
            for (int i = 0; i < LANE; i += 8) state = STEP8(state, 0);
            shift_table[k][b] = (uint32_t)state;
        }
    lane_powers[0] = 1u << 31;
    for (int n = 1; n <= LONGEST_LANE / LANE; n++) lane_powers[n] = past_lane(lane_powers[n - 1]);
}

/* The data may be a mapped file that changes. This keeps the compiler from loading a value once for
 * the copy and again for the CRC. */
#define KEEP(value) __asm__("" : "+r"(value))

TARGET INLINE uint64_t word(uint64_t state, uint8_t *target, const uint8_t *data, size_t at,
                            int copy) {
    uint64_t value;
    memcpy(&value, data + at, 8);
    if (copy) {
        KEEP(value);
        memcpy(target + at, &value, 8);
    }
    return STEP8(state, value);
}

/* A cache line of each lane. */
TARGET INLINE void lines(uint64_t states[3], uint8_t *target, const uint8_t *data, size_t at,
                         size_t lane, int copy) {
#pragma GCC unroll 8
    for (size_t i = 0; i < 64; i += 8) {
        states[0] = word(states[0], target, data, at + i, copy);
        states[1] = word(states[1], target, data, at + i + lane, copy);
        states[2] = word(states[2], target, data, at + i + 2 * lane, copy);
    }
}

TARGET INLINE uint32_t run(uint32_t crc, uint8_t *target, const uint8_t *data, size_t size,
                           int copy) {
    uint64_t first = ~crc;
    size_t at = 0;
    if (!crc && size >= 8) {
        /* Take the odd bytes first, padded to a word with zeros in front. Unlike a loop over them
         * at the end, that has no branch to mispredict. */
        uint64_t value;
        at = (size - 1) % 8 + 1;
        memcpy(&value, data, 8);
        KEEP(value);
        if (copy) memcpy(target, &value, 8); /* the next word overwrites what isn't summed here */
        first = STEP8(state_before_zeros[8 - at], value << 8 * (8 - at));
    }
    while (size - at >= 3 * SHORTEST_LONG_LANE) {
        size_t lane = (size - at) / (3 * LANE) * LANE;
        lane = lane < LONGEST_LANE ? lane : LONGEST_LANE;
        uint64_t states[3] = {first, 0, 0};
        for (size_t line = at; line < at + lane; line += 64) {
            for (int i = 0; i < 3; i++) __builtin_prefetch(data + line + i * lane + PREFETCH_IN_LANE);
            lines(states, target, data, line, lane, copy);
        }
        const uint32_t past = lane_powers[lane / LANE];
        first = multiply(multiply(states[0], past) ^ states[1], past) ^ states[2];
        at += 3 * lane;
    }
    for (; size - at >= 3 * LANE; at += 3 * LANE) {
        uint64_t states[3] = {first, 0, 0};
        for (size_t line = 0; line < LANE; line += 64) {
            /* Short lanes confuse the hardware prefetcher, which also stops at each page. */
            size_t ahead = at + PREFETCH_AHEAD + 3 * line;
            if (ahead < size)
                for (int i = 0; i < 192; i += 64) __builtin_prefetch(data + ahead + i);
            lines(states, target, data, at + line, LANE, copy);
        }
        first = past_lane(past_lane(states[0]) ^ states[1]) ^ states[2];
    }
    for (; size - at >= 8; at += 8) first = word(first, target, data, at, copy);
    crc = (uint32_t)first;
    if (size - at >= 4) {
        uint32_t value;
        memcpy(&value, data + at, 4);
        KEEP(value);
        if (copy) memcpy(target + at, &value, 4);
        crc = STEP4(crc, value);
        at += 4;
    }
    for (; at < size; at++) {
        uint8_t value = data[at];
        KEEP(value);
        if (copy) target[at] = value;
        crc = STEP1(crc, value);
    }
    return ~crc;
}

TARGET static uint32_t by_instruction(uint32_t crc, const void *data, size_t size) {
    return run(crc, NULL, data, size, 0);
}

TARGET static uint32_t copy_by_instruction(uint32_t crc, void *target, const void *data,
                                           size_t size) {
    return run(crc, target, data, size, 1);
}

TARGET static uint32_t pair_by_instruction(uint64_t first, uint32_t second) {
    return ~STEP4(STEP8(~0u, first), second);
}
#endif

const char *rio_crc32c_init(void) {
#if defined(METHOD) && !defined(RIO_CRC32C_BY_TABLE)
    if (AVAILABLE) {
        fill_tables();
        rio_crc32c = by_instruction;
        rio_crc32c_copy = copy_by_instruction;
        rio_crc32c_pair = pair_by_instruction;
        return METHOD;
    }
#endif
    for (uint32_t b = 0; b < 256; b++) {
        uint32_t state = b;
        for (int bit = 0; bit < 8; bit++) state = (state >> 1) ^ (state & 1 ? POLYNOMIAL : 0);
        byte_table[b] = state;
    }
    rio_crc32c = by_table;
    rio_crc32c_copy = copy_by_table;
    rio_crc32c_pair = pair_by_table;
    return "table";
}
