/* Where kernels run on the host, the binding has nothing more to do. on_device.c is the other form of this file. */

static inline _Bool is_stand_in(PyObject *object) { return 0; }
static inline int substitute_arguments(PyObject *const *arguments, Py_ssize_t count, PyObject **replaced) { return 0; }
static inline _Bool stays_on_device(frame *f, kb_owner *owner) { return 0; }
static inline int close_session(frame *f, int failed) { return failed; }
static inline int add_device_functions(PyObject *module) { return 0; }

static inline PyObject *device_array(frame *f, int type, void *memory, kb_owner *owner, _Bool writable, int rank,
                                     const int64_t *layout) {
    return 0;
}
