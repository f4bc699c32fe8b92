/* Varints of one or two bytes, eight bytes at a step. Pixels and tokens come in an order of
 * lengths that no branch predicts, so a table of shuffles sorts them into lanes instead. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>

/* By the top bits of eight bytes: where each varint's bytes are, and how many varints end there.
 * The count is 0 if one is longer than two bytes, and throughout on a CPU without AVX2. */
static uint8_t rio_varint_lanes[256][16], rio_varint_counts[256];

static void rio_varints_init(void) {
    for (int tops = 0; tops < 256 && __builtin_cpu_supports("avx2"); tops++) {
        int count = 0;
        if (tops & tops >> 1) continue;
        for (int at = 0; at + (tops >> at & 1) < 8; at++, count++) {
            rio_varint_lanes[tops][2 * count] = at;
            rio_varint_lanes[tops][2 * count + 1] = tops >> at & 1 ? ++at : 0x80;
        }
        rio_varint_counts[tops] = count;
    }
}

__attribute__((target("avx2")))
static size_t rio_shuffle_varints(const uint8_t *data, size_t size, uint8_t **target) {
    uint8_t *out = *target;
    size_t at = 0;
    while (size - at >= 8) {
        uint64_t word;
        memcpy(&word, data + at, 8);
        __asm__("" : "+r"(word)); /* one load only, as a view of a mapped file may change */
        const __m128i bytes = _mm_cvtsi64_si128(word);
        const int tops = _mm_movemask_epi8(bytes);
        if (!rio_varint_counts[tops]) break;
        __m128i lanes = _mm_loadu_si128((const __m128i *)rio_varint_lanes[tops]);
        lanes = _mm_and_si128(_mm_shuffle_epi8(bytes, lanes), _mm_set1_epi8(0x7F));
        lanes = _mm_maddubs_epi16(_mm_set1_epi16((short)0x8001), lanes); /* low + 128 * high */
        _mm256_storeu_si256((__m256i *)out, _mm256_cvtepu16_epi64(lanes));
        _mm256_storeu_si256((__m256i *)out + 1, _mm256_cvtepu16_epi64(_mm_srli_si128(lanes, 8)));
        out += 8 * rio_varint_counts[tops];
        at += 8 - (word >> 63); /* as tops >> 7, but known sooner */
    }
    *target = out;
    return at;
}

/* Decodes what it can from the start of `data` as int64, moves `target` on, and returns the bytes
 * taken. There must be room at `target` for `size` integers. */
static inline size_t rio_short_varints(const uint8_t *data, size_t size, uint8_t **target) {
    return size >= 8 && rio_varint_counts[0] ? rio_shuffle_varints(data, size, target) : 0;
}
#else
#define rio_varints_init()
#define rio_short_varints(data, size, target) 0
#endif
