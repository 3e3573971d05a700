"""All that touches Numba: layouts, structs, the compiler's settings and the verbs."""
