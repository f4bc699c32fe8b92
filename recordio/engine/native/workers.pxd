# The one thread pool that all kernels share: see pool.h.
cdef extern from "pool.h":
    ctypedef struct Job "rio_job":
        void (*run)(void *context, size_t begin, size_t end) noexcept nogil
        void *context
        size_t count


# `effort` is the whole job's cost, as the number of bytes that could be copied in that time.
cdef void start_job(Job *job, size_t effort, int threads) noexcept nogil
cdef void end_job(Job *job, bint complete) noexcept nogil
