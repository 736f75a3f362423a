/* In place of parallel.c, where kernels have no threads of the host's. */

void kb_start_threads(void) { kb_machine[KB_CORES] = 1; }

int kb_thread_count(void) { return 1; }

int kb_parallel_for(kb_call *call, kb_kernel *kernel, const kb_slot *arguments, int64_t begin, int64_t end, double work,
                    _Bool uneven) {
    return kernel(arguments, begin, end, &call->context);
}
