# cython: boundscheck=False, wraparound=False
from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t, uint8_t
from posix.unistd cimport pread

from recordio.engine.native.workers cimport Job, end_job, start_job

import os

cdef enum:
    END_OF_FILE = -1
    EFFORT_PER_CALL = 8192


cdef struct Reads:
    int descriptor, error
    uint8_t *buffer
    const int64_t *ranges


cdef void read_some(void *context, size_t begin, size_t end) noexcept nogil:
    cdef Reads *reads = <Reads *>context
    cdef int64_t offset, at, stop, got
    cdef size_t i
    for i in range(begin, end):
        offset, at, stop = reads.ranges[3 * i], reads.ranges[3 * i + 1], reads.ranges[3 * i + 2]
        while at < stop:
            got = pread(reads.descriptor, reads.buffer + at, min(stop - at, 1 << 30), offset)
            if got > 0:
                at += got
                offset += got
            elif got == 0 or errno != EINTR:
                reads.error = errno if got else END_OF_FILE
                return


def read_ranges(
    int descriptor, uint8_t[::1] buffer not None, const int64_t[:, ::1] ranges not None, int threads
):
    cdef size_t effort = 0
    cdef Py_ssize_t i
    if ranges.shape[1] != 3:
        raise ValueError("a range has three numbers")
    for i in range(ranges.shape[0]):
        if not 0 <= ranges[i, 1] <= ranges[i, 2] <= buffer.shape[0]:
            raise ValueError("a range lies outside the buffer")
        effort += EFFORT_PER_CALL + ranges[i, 2] - ranges[i, 1]
    cdef Reads reads = Reads(descriptor, 0, &buffer[0], &ranges[0, 0])
    cdef Job job
    job.run, job.context, job.count = read_some, &reads, ranges.shape[0]
    with nogil:
        start_job(&job, effort, threads)
        end_job(&job, True)
    if reads.error == END_OF_FILE:
        raise EOFError
    if reads.error:
        raise OSError(reads.error, os.strerror(reads.error))
