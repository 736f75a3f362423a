/* Asks the budget for threads, directly and through `kb_parallel_for`. */

KB_EXPORT void start(void) { kb_start_threads(); }
KB_EXPORT int begin(int wanted, int64_t work) { return begin_launch(allowed_threads(wanted), (double)work); }
KB_EXPORT void end(int64_t spent, int64_t waited) { end_launch(spent, waited); }
KB_EXPORT int thread_count(void) { return kb_thread_count(); }

static int note_team(const kb_slot *arguments, int64_t begin, int64_t end, kb_context *context) {
    for (int64_t k = begin; k < end; k++) ((int *)arguments[0].pointer)[k] += omp_get_num_threads();
    if (omp_get_num_threads() == 1) ((void (*)(void))arguments[1].pointer)();
    return 0;
}

/* Writes the size of the team that ran each iteration, and calls `alone` after each range that one thread ran alone. */
KB_EXPORT void teams(int *sizes, int length, int uneven, void (*alone)(void)) {
    kb_call call = {0};
    kb_parallel_for(&call, note_team, (kb_slot[]){{.pointer = sizes}, {.pointer = alone}}, 0, length, 1e7, uneven);
}
