/* Lets Python run during a long call: its other threads, and its signal handlers.
 *
 * The background thread sets a bit of `kb_alerts`, which long loops test. No signal's action is touched, since Python's
 * own has noted the signal, and a handler that does not raise lets the loop go on. */

/* Taking the GIL from a busy thread takes 5 ms, so the main thread does it only this often. */
enum { SIGNAL_TICKS = 4 };

/* How many calls listen for each alert. It changes under the GIL. */
static volatile int listeners[KB_SIGNALS + 1];

KB_COLD static _Bool send_alerts(kb_chore *unused) {
    int wanted = (listeners[KB_GIL] ? KB_GIL : 0) | (listeners[KB_SIGNALS] ? KB_SIGNALS : 0);
    /* An alert that nobody takes would slow the loops of all other threads. */
    __atomic_fetch_and(&kb_alerts, wanted | ~(KB_GIL | KB_SIGNALS), __ATOMIC_RELAXED);
    __atomic_fetch_or(&kb_alerts, kb_shared->tick % SIGNAL_TICKS ? wanted & KB_GIL : wanted, __ATOMIC_RELAXED);
    return wanted;
}

static inline void listen_for(kb_call *call, int alert) {
    if (call->context.listens) listeners[call->context.listens]--;
    if ((call->context.listens = alert)) listeners[alert]++;
}

void kb_watch(kb_call *call) {
    call->watched = 1;
    listen_for(call, KB_GIL);
    kb_need_ticks();
}

void kb_release_gil(kb_call *call) {
    if (call->watched) {
        unsigned long main_thread = kb_shared->main_thread;
        listen_for(call, !main_thread || main_thread == PyThread_get_thread_ident() ? KB_SIGNALS : 0);
    }
    call->thread = PyEval_SaveThread();
}

static inline void take_gil(kb_call *call) {
    call->work = 0;
    if (!call->thread) return;
    PyEval_RestoreThread(call->thread);
    call->thread = 0;
    if (call->watched) kb_watch(call);
}

/* Only the calling thread listens, and its context is the call's own. */
__attribute__((used)) _Bool kb_attend(kb_context *context) {
    kb_call *call = (kb_call *)context;
    int heard = context->listens;
    take_gil(call);
    __atomic_fetch_and(&kb_alerts, ~(heard | KB_GIL), __ATOMIC_RELAXED);
    if (PyErr_CheckSignals()) {
        call->interrupted = 1, call->watched = 0;
        listen_for(call, 0);
    }
    kb_release_gil(call);
    return call->interrupted;
}
