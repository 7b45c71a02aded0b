/* A pod's sandbox process. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void quit(int number) {
    (void)number;
    _exit(0);
}

int main(int argc, char **argv) {
    /* Before an upgrade kubeadm runs "pause -v" as a Job and waits for it to end. */
    if (argc > 1 && strcmp(argv[1], "-v") == 0) {
        puts("pause, for test hosts");
        return 0;
    }
    signal(SIGCHLD, SIG_IGN); /* the kernel reaps orphans */
    signal(SIGINT, quit);
    signal(SIGTERM, quit);
    while (1) pause();
}
