include "engine/engine.pxi"


def cpuid(uint32_t leaf):
    """EAX, EBX, ECX and EDX of a CPUID leaf. It is in this build because any processor can import it."""
    cdef uint32_t[4] words
    read_cpuid(leaf, words)
    return words
