/* Stands in for process.c and signals.c. There is no background thread: the test calls `run_chores`. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static kb_process process;
kb_process *kb_shared = &process;

void kb_wake(void) {}
void *kb_new_event(void) { abort(); }
void kb_set_event(void *event) { abort(); }
_Bool kb_await_event(void *event, int microseconds) { abort(); }
void kb_free_event(void *event) { abort(); }
_Bool kb_attend(kb_context *context) { abort(); }

KB_EXPORT int run_chores(void) {
    int needed = 0;
    process.tick++;
    for (kb_chore *chore = process.chores; chore; chore = chore->next) needed |= chore->run(chore);
    return needed;
}
