/* Ctrl-C. A handler in front of Python's sets the flag that long loops test.
 *
 * A kernel that has stopped cannot go on, so this happens only where Python would raise KeyboardInterrupt: in the main
 * thread, under the default handler. */
#include <signal.h>

static volatile sig_atomic_t watching;
static unsigned long main_thread;

#ifdef _WIN32

#ifndef SIG_GET
#define SIG_GET ((void (*)(int))2)
#endif

static void (*next_handler)(int);

/* This runs in a thread of its own, so Python must know of the signal before a kernel stops for it. */
static void on_interrupt(int number) {
    static volatile sig_atomic_t inside;
    signal(SIGINT, on_interrupt); /* Windows removes a handler when it calls it */
    /* Modules that take turns in front of each other form a ring, which has lost Python's handler. */
    if (inside) PyErr_SetInterrupt();
    else inside = 1, next_handler(number), inside = 0;
    if (watching) __atomic_fetch_or(&kb_alerts, 1, __ATOMIC_RELAXED);
}

static _Bool is_installed(void) { return signal(SIGINT, SIG_GET) == on_interrupt; }

static void install(void) {
    void (*found)(int) = signal(SIGINT, SIG_GET);
    if (found == SIG_DFL || found == SIG_IGN || found == SIG_ERR) return;
    next_handler = found;
    signal(SIGINT, on_interrupt);
}

#else

static struct sigaction next_action;

static void on_interrupt(int number, siginfo_t *details, void *context) {
    static volatile sig_atomic_t inside;
    if (watching) __atomic_fetch_or(&kb_alerts, 1, __ATOMIC_RELAXED);
    /* Modules that take turns in front of each other form a ring, which has lost Python's handler. */
    if (inside) {
        PyErr_SetInterrupt();
        return;
    }
    inside = 1;
    if (next_action.sa_flags & SA_SIGINFO) next_action.sa_sigaction(number, details, context);
    else next_action.sa_handler(number);
    inside = 0;
}

static _Bool is_installed(void) {
    struct sigaction found;
    return sigaction(SIGINT, 0, &found) || found.sa_sigaction == on_interrupt;
}

static void install(void) {
    struct sigaction own;
    if (sigaction(SIGINT, 0, &own) || own.sa_handler == SIG_DFL || own.sa_handler == SIG_IGN) return;
    next_action = own;
    own.sa_sigaction = on_interrupt;
    own.sa_flags |= SA_SIGINFO;
    sigaction(SIGINT, &own, 0);
}

#endif

static _Bool take_interrupt(void) { return kb_alerts & 1 && __atomic_fetch_and(&kb_alerts, ~1, __ATOMIC_RELAXED); }

static void become_main(void) { main_thread = PyThread_get_thread_ident(); }

static _Bool python_would_raise(void) {
    PyObject *module = PyImport_ImportModule("_signal");
    PyObject *current = module ? PyObject_CallMethod(module, "getsignal", "i", SIGINT) : 0;
    PyObject *usual = current ? PyObject_GetAttrString(module, "default_int_handler") : 0;
    if (!usual) PyErr_Clear();
    _Bool same = usual && current == usual;
    Py_XDECREF(module), Py_XDECREF(current), Py_XDECREF(usual);
    return same;
}

static int find_main_thread(void) {
    PyObject *number = evaluate("__import__('threading').main_thread().ident");
    if (!number) return 1;
    main_thread = PyLong_AsUnsignedLong(number);
    Py_DECREF(number);
    kb_after_fork(become_main);
    return 0;
}

/* Any call of signal.signal removes the handler, as a notebook does before each cell. Asking costs a system call, so
 * it is done once in a tick. */
int kb_watch(kb_call *call) {
    static int64_t asked = -1;
    if (KB_UNLIKELY(!main_thread) && find_main_thread()) return 1;
    if (PyThread_get_thread_ident() != main_thread) return 0;
    take_interrupt();
    watching++;
    call->context.interruptible = 1;
    int64_t now = kb_tick();
    if (now == asked) return 0;
    asked = now;
    if (!is_installed() && python_would_raise()) install();
    return PyErr_CheckSignals() != 0;
}

/* With the GIL. Where Ctrl-C is why the call failed, Python raises for it here, and so only once. */
static void stop_watching(kb_call *call, int failed) {
    if (!call->context.interruptible) return;
    watching--;
    if (!take_interrupt()) return;
    if (failed && call->context.failure && PyErr_CheckSignals()) call->context.failure = 0;
}
