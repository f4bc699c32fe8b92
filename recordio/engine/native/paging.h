/* Noticing that mapped pages come from disk, and asking for them ahead of use. */
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#ifndef RUSAGE_THREAD
#define RUSAGE_THREAD RUSAGE_SELF
#endif

static inline int64_t rio_nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Whether this thread has caused a read from disk since it last asked. mincore would be more
 * direct, but Linux makes it lie about files that the caller can't write. */
static inline int rio_went_to_disk(void) {
    static _Thread_local int64_t reads;
    const int64_t before = reads;
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    reads = usage.ru_majflt + usage.ru_inblock;
    return reads != before;
}

static inline void rio_will_need(const uint8_t *data, size_t size) {
    /* Linux cuts each request down to the device's read-ahead size, which may be this small. */
    const uintptr_t piece = 128 * 1024, end = (uintptr_t)data + size;
    for (uintptr_t at = (uintptr_t)data & -(uintptr_t)getpagesize(); at < end; at += piece)
        madvise((void *)at, end - at < piece ? end - at : piece, MADV_WILLNEED);
}

static inline void rio_prefetch(const uint8_t *data, size_t size) {
    const uintptr_t end = (uintptr_t)data + size;
    for (uintptr_t at = (uintptr_t)data & -(uintptr_t)64; at < end; at += 64)
        __builtin_prefetch((void *)at);
}

#ifdef __x86_64__
#define RIO_PREFETCH_TO_WRITE(at) __asm__("prefetchw %0" : : "m"(*(const char *)(at)))
#else
#define RIO_PREFETCH_TO_WRITE(at) __builtin_prefetch((void *)(at), 1)
#endif

static inline void rio_prefetch_to_write(const uint8_t *data, size_t size) {
    const uintptr_t end = (uintptr_t)data + size;
    for (uintptr_t at = (uintptr_t)data & -(uintptr_t)64; at < end; at += 64)
        RIO_PREFETCH_TO_WRITE(at);
}
