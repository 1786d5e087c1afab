// Preloaded into the daemon, this stands in for the kernel's wall clock, which a test may not set.
//
// The time stands still at the Unix second in the file that TEST_CLOCK names. After changing it, the test sends
// SIGUSR1 if time has passed, as during a suspend, or SIGUSR2 if the clock was set. As in the kernel, only an absolute
// timer on CLOCK_REALTIME notices the first, and only one with TFD_TIMER_CANCEL_ON_SET is woken early by the second.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static _Atomic int64_t *now;
static _Atomic int64_t deadline;
static _Atomic int wall_timer = -1, timer_flags, was_set;

static void ring_if_due(void) {
    const struct itimerspec at_once = {.it_value = {.tv_nsec = 1}};
    if (*now >= deadline || (was_set && timer_flags & TFD_TIMER_CANCEL_ON_SET))
        syscall(SYS_timerfd_settime, wall_timer, 0, &at_once, NULL);
}

static void on_signal(int signal) {
    int error = errno;
    if (signal == SIGUSR2) was_set = 1;
    ring_if_due();
    errno = error;
}

__attribute__((constructor)) static void start(void) {
    int file = open(getenv("TEST_CLOCK"), O_RDONLY);
    now = mmap(NULL, sizeof *now, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    unsetenv("LD_PRELOAD");
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_REALTIME || !now) return syscall(SYS_clock_gettime, clock, time);
    *time = (struct timespec){.tv_sec = *now};
    return 0;
}

int timerfd_create(int clock, int flags) {
    int timer = syscall(SYS_timerfd_create, clock, flags);
    if (clock == CLOCK_REALTIME) wall_timer = timer;
    return timer;
}

int timerfd_settime(int timer, int flags, const struct itimerspec *setting, struct itimerspec *old) {
    if (timer != wall_timer || !(flags & TFD_TIMER_ABSTIME))
        return syscall(SYS_timerfd_settime, timer, flags, setting, old);
    deadline = setting->it_value.tv_sec;
    timer_flags = flags;
    ring_if_due();
    was_set = 0;
    return 0;
}
