cdef extern from "pool.h" nogil:
    """
    #define rio_job_share(job, rows, threads) ((job)->step = (rows), (job)->helpers = (threads))
    """
    void rio_job_share(Job *job, size_t step, int helpers)
    void rio_job_start(Job *job)
    void rio_job_end(Job *job, int complete)


# Below this much work per thread, moving the results between cores costs more than it saves.
cdef size_t EFFORT_PER_THREAD = 96 * 1024
cdef size_t EFFORT_PER_STEP = 32 * 1024


cdef void start_job(Job *job, size_t effort, int threads) noexcept nogil:
    cdef int helpers = max(<size_t>1, min(<size_t>threads, effort // EFFORT_PER_THREAD)) - 1
    cdef size_t step = job.count * EFFORT_PER_STEP // effort if helpers else job.count
    rio_job_share(job, max(<size_t>1, step), helpers)
    rio_job_start(job)


cdef void end_job(Job *job, bint complete) noexcept nogil:
    rio_job_end(job, complete)
