/* Loaded with LD_PRELOAD, it gives a process the faults that these environment variables ask for:
 *
 *   STOP_BEFORE_CHANGES_IN   a folder. The process stops itself before it renames or removes a file there.
 *   REFUSE_TO_SYNC_FOLDERS   syncing a directory fails, as on some shared folders. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void before_change(const char *path) {
    const char *folder = getenv("STOP_BEFORE_CHANGES_IN");
    if (folder && strncmp(path, folder, strlen(folder)) == 0) raise(SIGSTOP);
}

int rename(const char *from, const char *to) {
    before_change(from);
    return REAL(rename)(from, to);
}

int unlink(const char *path) {
    before_change(path);
    return REAL(unlink)(path);
}

int fsync(int descriptor) {
    struct stat status;
    if (getenv("REFUSE_TO_SYNC_FOLDERS") && fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode)) {
        fputs("refused to sync a folder\n", stderr);
        errno = EINVAL;
        return -1;
    }
    return REAL(fsync)(descriptor);
}
