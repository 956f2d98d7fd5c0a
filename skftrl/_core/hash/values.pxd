from libc.stdint cimport int64_t

from .keys cimport KeyRules


cpdef int check_list_size(Py_ssize_t size) except -1
cdef bint is_null(value) except -1
cpdef bint is_list(value) except -1
cpdef bytes as_text(value, int depth=*)
cdef int64_t hash_object(value, KeyRules* rules) except -1
cpdef bint may_be_uuid(value) except -1
cdef double number_of(value) except? -1
cdef double seconds_of_duration(value) except? -1
cpdef list items_of(value)
cpdef double weight_of(weight) except? -1
cpdef tuple lenient_item(item, weight)
cpdef as_row(row)
