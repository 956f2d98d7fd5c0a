# Where the threads of one model meet. A waiting thread spins briefly, then offers its core to
# others, and then sleeps: users nest `n_jobs`, and containers have CPU quotas.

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
    N_SPINS = 200  # some microseconds, which is the usual wait
    N_OFFERS = 400  # longer than waking takes, or two threads would put each other to sleep

cdef struct Seat:
    # One thread's place at the barrier, on cache lines of its own.
    int64_t n_arrivals
    int64_t is_asleep
    PyThread_type_lock alarm  # is held; whoever clears `is_asleep` for another releases it
    char[2 * LINE - 24] padding


cdef inline void announce(
    Seat* seats, Py_ssize_t n_seats, Py_ssize_t rank, int64_t n_arrivals
) noexcept nogil:
    """Publish all that this thread has written so far, and wake those who wait for it."""
    cdef Py_ssize_t other
    exchange(&seats[rank].n_arrivals, n_arrivals)
    for other in range(n_seats):
        if load_ordered(&seats[other].is_asleep) and exchange(&seats[other].is_asleep, 0):
            PyThread_release_lock(seats[other].alarm)


cdef inline void leave(Seat* seats, Py_ssize_t n_seats, Py_ssize_t rank) noexcept nogil:
    """From now on, nobody waits for this thread. Once the first has left, nobody waits at all."""
    announce(seats, n_seats, rank, INT64_MAX)


cdef inline bint is_over(const Seat* seats) noexcept nogil:
    return load_ordered(&seats[0].n_arrivals) == INT64_MAX


cdef inline bint is_late(const Seat* seats, Py_ssize_t other, int64_t n_arrivals) noexcept nogil:
    return load_ordered(&seats[other].n_arrivals) < n_arrivals and not is_over(seats)


cdef inline void meet(Seat* seats, Py_ssize_t n_seats, Py_ssize_t rank) noexcept nogil:
    """Return when every thread has arrived as often as this one."""
    cdef int64_t n_arrivals = load_relaxed(&seats[rank].n_arrivals) + 1
    cdef Py_ssize_t other, n_tries = 0
    announce(seats, n_seats, rank, n_arrivals)
    for other in range(n_seats):
        while is_late(seats, other, n_arrivals):
            n_tries += 1
            if n_tries < N_SPINS:
                spin_once()
            elif n_tries < N_SPINS + N_OFFERS:
                offer_core()
            else:
                exchange(&seats[rank].is_asleep, 1)
                # If the other came meanwhile, take that back, unless the alarm is already released.
                if is_late(seats, other, n_arrivals) or not exchange(&seats[rank].is_asleep, 0):
                    PyThread_acquire_lock(seats[rank].alarm, WAIT_LOCK)
