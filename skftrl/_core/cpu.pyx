"""What the processor can run. Built for the baseline, so that it is safe to import anywhere."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__linux__)
    #define HAS(name) __builtin_cpu_supports(name)
    #else
    #define HAS(name) 0
    #endif
    #define HAS_AVX2 HAS("avx2")
    #define HAS_AVX512 (HAS("avx512f") && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512bw"))
    """
    bint HAS_AVX2, HAS_AVX512


def instruction_sets():
    """The builds of the loops that run here, slowest first."""
    return ["baseline"] + ["avx2"] * bool(HAS_AVX2) + ["avx512"] * bool(HAS_AVX512)
