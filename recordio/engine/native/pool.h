#ifndef RIO_POOL_H
#define RIO_POOL_H

#include <stdatomic.h>
#include <stddef.h>

/* A loop over rows 0..count, shared out at least `step` rows at a time. It must be safe to run twice,
 * because a forked child can't know how far its parent's threads had come. */
typedef struct rio_job {
    void (*run)(void *context, size_t begin, size_t end);
    void *context;
    size_t count, step;
    int helpers; /* the most pool threads that may join */

    atomic_size_t next;
    atomic_int active;
    unsigned forks;
    struct rio_job *link;
} rio_job;

/* Offers the job to the pool and returns at once. The job must stay in place until it ends. */
void rio_job_start(rio_job *job);

/* Runs what is left of a started job (or drops it), and waits for the helpers to leave. */
void rio_job_end(rio_job *job, int complete);

#endif
