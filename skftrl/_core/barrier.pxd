# The barrier between the thread that learns and the one that loads its rows. A waiting thread spins
# briefly, then offers its core to others, and then sleeps, because there may be fewer free cores
# than threads.

from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport INT64_MAX, int64_t

from .atomics cimport exchange, load_ordered, load_relaxed
from .memory cimport LINE


cdef extern from *:
    """
    #if defined(_WIN32)
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    #define offer_core() SwitchToThread()
    #else
    #include <sched.h>
    #define offer_core() sched_yield()
    #endif
    #if defined(_MSC_VER) && defined(_M_ARM64)
    #define spin_once() __yield()
    #elif defined(_MSC_VER)
    #define spin_once() _mm_pause()
    #elif defined(__x86_64__)
    #define spin_once() __builtin_ia32_pause()
    #elif defined(__aarch64__)
    #define spin_once() __asm__ __volatile__("isb")  /* `yield` does nothing on most cores */
    #else
    #define spin_once() ((void)0)
    #endif
    """
    void offer_core() noexcept nogil
    void spin_once() noexcept nogil

cdef enum:
    LEARNER, LOADER  # their ranks

cdef enum:
    N_SPINS = 200  # some microseconds, which is the usual wait
    N_OFFERS = 400  # longer than waking takes, or two threads would put each other to sleep

cdef struct BarrierSlot:
    # One thread's state at the barrier, on cache lines of its own.
    int64_t n_arrivals
    int64_t is_asleep
    PyThread_type_lock alarm  # is held; whoever clears `is_asleep` for another releases it
    char[2 * LINE - 24] padding


cdef inline void announce(BarrierSlot* barrier, Py_ssize_t rank, int64_t n_arrivals) noexcept nogil:
    """Publish all that this thread has written so far, and wake the other if it waits for that."""
    cdef BarrierSlot* other = &barrier[1 - rank]
    exchange(&barrier[rank].n_arrivals, n_arrivals)
    if load_ordered(&other.is_asleep) and exchange(&other.is_asleep, 0):
        PyThread_release_lock(other.alarm)


cdef inline void leave(BarrierSlot* barrier, Py_ssize_t rank) noexcept nogil:
    """From now on, the other thread does not wait for this one."""
    announce(barrier, rank, INT64_MAX)


cdef inline bint has_left(const BarrierSlot* barrier, Py_ssize_t rank) noexcept nogil:
    return load_ordered(&barrier[rank].n_arrivals) == INT64_MAX


cdef inline void wait(BarrierSlot* barrier, Py_ssize_t rank) noexcept nogil:
    """Return when the other thread has arrived as often as this one."""
    cdef BarrierSlot* own = &barrier[rank]
    cdef const int64_t* others = &barrier[1 - rank].n_arrivals
    cdef int64_t n_arrivals = load_relaxed(&own.n_arrivals) + 1
    cdef Py_ssize_t n_tries = 0
    announce(barrier, rank, n_arrivals)
    while load_ordered(others) < n_arrivals:
        n_tries += 1
        if n_tries < N_SPINS:
            spin_once()
        elif n_tries < N_SPINS + N_OFFERS:
            offer_core()
        else:
            exchange(&own.is_asleep, 1)
            # If the other came meanwhile, take that back, unless the alarm is already released.
            if load_ordered(others) < n_arrivals or not exchange(&own.is_asleep, 0):
                PyThread_acquire_lock(own.alarm, WAIT_LOCK)
