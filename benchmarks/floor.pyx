# cython: language_level=3, boundscheck=False, wraparound=False
"""The least that one pass could cost: adding to each z and n that the rows touch."""

cdef extern from *:
    void __builtin_prefetch(const void* address, int for_writing) noexcept nogil

cdef enum:
    AHEAD = 128  # entries


def touch(float[:, ::1] state, const int[::1] indices, const float[::1] values):
    cdef Py_ssize_t i, size = len(indices)
    with nogil:
        for i in range(size):
            if i + AHEAD < size:
                __builtin_prefetch(&state[indices[i + AHEAD], 0], 1)
            state[indices[i], 0] += values[i]
            state[indices[i], 1] += values[i]
