/* The native method of Faults.java, which overflows its thread's stack. */
#include <signal.h>
#include <stdlib.h>

static int descend(int depth) {
    volatile char frame[256];
    frame[0] = (char) depth;
    return depth == 0 ? 0 : descend(depth - 1) + frame[0];
}

/* The JVM's handler needs stack space to write a crash log. This gives it some, as Go's runtime does. */
static void install_signal_stack(void) {
    stack_t stack = {.ss_sp = malloc(1 << 20), .ss_size = 1 << 20};
    struct sigaction action;
    sigaltstack(&stack, NULL);
    sigaction(SIGSEGV, NULL, &action);
    action.sa_flags |= SA_ONSTACK;
    sigaction(SIGSEGV, &action, NULL);
}

int Java_Faults_recurse(void *environment, void *holder, int depth) {
    if (depth > 1 && getenv("FAULTS_SIGNAL_STACK")) install_signal_stack();
    return descend(depth);
}
