// Runs suites of cases natively, each case in a process of its own so that a crash fails only that case.
#include "case.h"

#include <dirent.h>
#include <regex.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: dunlin-cases [-f REGEX] [-k KNOWN_FAILURES] [-t THREADS] [-s SECONDS] [-c] [-i] SUITE_FOLDER...\n"
    "  -f  run only the cases whose name, suite/case, matches\n"
    "  -s  the time limit for a case (default 300)\n"
    "  -c  put each model through the compiler of the dunlin command first\n"
    "  -i  run in this process, for a debugger\n";

// A line of known-failures.txt.
typedef struct known_failure {
    char name[160];
    char expectation[80];
    bool exists;
} known_failure;

enum { MAX_KNOWN_FAILURES = 256 };

typedef struct runner {
    regex_t filter;
    int threads;
    unsigned seconds;
    bool in_process, compiles;
    known_failure known[MAX_KNOWN_FAILURES];
    int known_count;
    int passed, failed, skipped;
} runner;

static void failure(runner *r, const char *name, const char *message) {
    printf("FAIL %s: %s\n", name, message);
    fflush(stdout);
    r->failed++;
}

static void read_known_failures(runner *r, const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) {
        failure(r, path, "cannot be opened");
        return;
    }
    for (char line[1024]; r->known_count < MAX_KNOWN_FAILURES && fgets(line, sizeof line, file);) {
        known_failure *entry = &r->known[r->known_count];
        char reason = 0;
        if (line[0] == '#' || line[0] == '\n') continue;
        if (sscanf(line, "%159s %79s %c", entry->name, entry->expectation, &reason) == 3)
            r->known_count++;
        else
            failure(r, entry->name, "is listed as a known failure with no reason");
    }
    fclose(file);
}

static outcome run_isolated(const runner *r, const char *folder) {
    outcome result = {BROKEN, "crashed, or ran out of time"};
    int ends[2];
    if (pipe(ends) != 0) return result;
    pid_t child = fork();
    if (child == 0) {
        alarm(r->seconds);
        result = case_run(folder, r->threads, r->compiles);
        _exit(write(ends[1], &result, sizeof result) != sizeof result);
    }
    close(ends[1]);
    outcome reported;
    if (read(ends[0], &reported, sizeof reported) == sizeof reported) result = reported;
    close(ends[0]);
    if (child > 0) waitpid(child, NULL, 0);
    return result;
}

static bool as_expected(const known_failure *entry, const outcome *result) {
    static const char refused[] = "refused:";
    if (strncmp(entry->expectation, refused, strlen(refused)) == 0)
        return result->kind == REFUSED && strstr(result->message, entry->expectation + strlen(refused));
    return result->kind == VALUES_DIFFER &&
           (strcmp(entry->expectation, "random") == 0 || strcmp(entry->expectation, "differs") == 0);
}

static void run_case(runner *r, const char *folder, const char *name) {
    known_failure *entry = NULL;
    for (int i = 0; i < r->known_count; i++)
        if (strcmp(r->known[i].name, name) == 0) entry = &r->known[i];
    if (entry) entry->exists = true;
    if (regexec(&r->filter, name, 0, NULL, 0) != 0) return;

    outcome result = r->in_process ? case_run(folder, r->threads, r->compiles) : run_isolated(r, folder);
    if (result.kind == MATCHED && !entry)
        r->passed++;
    else if (result.kind == MATCHED)
        failure(r, name, "passes, but is listed as a known failure");
    else if (entry && as_expected(entry, &result))
        r->skipped++;
    else
        failure(r, name, result.message);
}

static void run_suite(runner *r, char *folder) {
    size_t length = strlen(folder);
    if (length > 1 && folder[length - 1] == '/') folder[length - 1] = '\0';
    const char *slash = strrchr(folder, '/');
    const char *suite = slash ? slash + 1 : folder;

    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) failure(r, folder, "is not a folder");
    for (int i = 0; i < count; i++) {
        char path[PATH_CAPACITY / 2];
        char model[PATH_CAPACITY];
        snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        snprintf(model, sizeof model, "%s/model.onnx", path);
        if (access(model, F_OK) == 0) run_case(r, path, path + (suite - folder));
        free(entries[i]);
    }
    free((void *)entries);

    for (const known_failure *entry = r->known; entry < r->known + r->known_count; entry++) {
        bool in_suite = strncmp(entry->name, suite, strlen(suite)) == 0 && entry->name[strlen(suite)] == '/';
        if (in_suite && !entry->exists)
            failure(r, entry->name, "is listed as a known failure, but is no case");
    }
}

int main(int argc, char **argv) {
    static runner r = {.seconds = 300};
    const char *filter = ".";
    bool understood = true;
    for (int option; (option = getopt(argc, argv, "f:k:t:s:ic")) != -1;) {
        switch (option) {
        case 'f': filter = *optarg ? optarg : filter; break;
        case 'k': read_known_failures(&r, optarg); break;
        case 't': r.threads = (int)strtol(optarg, NULL, 10); break;
        case 's': r.seconds = (unsigned)strtoul(optarg, NULL, 10); break;
        case 'c': r.compiles = true; break;
        case 'i': r.in_process = true; break;
        default: understood = false;
        }
    }
    if (!understood || optind == argc || regcomp(&r.filter, filter, REG_EXTENDED | REG_NOSUB) != 0) {
        fputs(usage, stderr);
        return 2;
    }
    for (int i = optind; i < argc; i++) run_suite(&r, argv[i]);
    regfree(&r.filter);
    if (r.passed + r.failed + r.skipped == 0) failure(&r, filter, "matches no case");
    printf("%d passed, %d failed, %d skipped\n", r.passed, r.failed, r.skipped);
    return r.failed != 0;
}
