/* Threads that never touch Python. A batch takes tens of microseconds, less than waking a thread
 * does, so they spin briefly between jobs. They exit when idle, and nothing ever joins them. */
#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>

#define SPIN_NS 200000
#define IDLE_NS 50000000
#define MOST_WORKERS 64

/* The lock guards the queue and the counts of threads. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static rio_job *queue;
static int workers, sleepers;
static unsigned forks;
static atomic_uint posted;

static int64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Holders keep the lock for nanoseconds, so sleeping on it would cost far more than it saves. */
static void acquire(void) {
    while (pthread_mutex_trylock(&lock)) sched_yield();
}

static void release(void) { pthread_mutex_unlock(&lock); }

/* Each claim costs a trip between cores, so they start large and shrink to even out the finish. */
static void drain(rio_job *job) {
    const rio_job fixed = {job->run, job->context, job->count, job->step, job->helpers};
    size_t begin = job->next;
    while (begin < fixed.count) {
        size_t left = fixed.count - begin, share = left / (2 * (fixed.helpers + 1));
        size_t end = begin + (share > fixed.step ? share : left > fixed.step ? fixed.step : left);
        if (atomic_compare_exchange_weak(&job->next, &begin, end)) {
            fixed.run(fixed.context, begin, end);
            begin = end;
        }
    }
}

static rio_job *open_job(void) {
    rio_job *job = queue;
    while (job && (job->next >= job->count || job->active >= job->helpers)) job = job->link;
    return job;
}

/* Called with the lock. Returns 0 if no job was posted for a long time. */
static int await_post(void) {
    unsigned seen = posted;
    release();
    int64_t until = now(CLOCK_MONOTONIC) + SPIN_NS;
    while (posted == seen && now(CLOCK_MONOTONIC) < until) sched_yield();
    acquire();
    if (posted == seen) {
        until = now(CLOCK_REALTIME) + IDLE_NS;
        struct timespec deadline = {until / 1000000000, until % 1000000000};
        sleepers++;
        pthread_cond_timedwait(&wake, &lock, &deadline);
        sleepers--;
    }
    return posted != seen;
}

static void *work(void *unused) {
    acquire();
    do {
        for (rio_job *job; (job = open_job());) {
            job->active++;
            release();
            drain(job);
            job->active--; /* the owner may free the job from here on */
            acquire();
        }
    } while (await_post());
    workers--;
    release();
    return unused;
}

static int add_worker(void) {
    /* Signals belong to Python's threads. */
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int started = pthread_create(&thread, NULL, work, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) pthread_detach(thread);
    return started;
}

static void reset_in_child(void) {
    wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    queue = NULL;
    workers = sleepers = 0;
    forks++;
    release();
}

static void watch_forks(void) { pthread_atfork(acquire, release, reset_in_child); }

void rio_job_start(rio_job *job) {
    atomic_init(&job->next, 0);
    atomic_init(&job->active, 0);
    if (!job->helpers) return;
    pthread_once(&once, watch_forks);
    acquire();
    job->forks = forks;
    job->link = NULL;
    rio_job **last = &queue;
    while (*last) last = &(*last)->link;
    *last = job;
    while (workers < job->helpers && workers < MOST_WORKERS && add_worker()) workers++;
    int asleep = sleepers;
    posted++;
    release();
    if (asleep) pthread_cond_broadcast(&wake);
}

void rio_job_end(rio_job *job, int complete) {
    int queued = job->helpers && job->forks == forks;
    if (!queued) job->next = 0;
    if (complete) drain(job);
    if (!queued) return;
    job->next = job->count;
    acquire();
    rio_job **place = &queue;
    while (*place != job) place = &(*place)->link;
    *place = job->link;
    release();
    int64_t until = now(CLOCK_MONOTONIC) + SPIN_NS;
    while (job->active) {
        if (now(CLOCK_MONOTONIC) < until) sched_yield();
        else nanosleep(&(struct timespec){0, 20000}, NULL);
    }
}
