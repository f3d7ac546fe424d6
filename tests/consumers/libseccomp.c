// Gives the tests libseccomp's answers, so that they need not link to it.
//
//   libseccomp ARCH        prints the name and number of each syscall that the library knows
//   libseccomp ARCH FILE   reads a filter from standard input, and writes its BPF program to FILE
//
// A filter is `LAYOUT DEFAULT_ACTION BAD_ARCH_ACTION` and then its rules. A rule is `SYSCALL ACTION COUNT` and then
// COUNT times `INDEX OPERATOR VALUE VALUE_TWO`. An action is its name and an errno.

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SYSCALL_LIMIT = 1024, ARGUMENT_COUNT = 6 };

static _Noreturn void fail(const char *problem, const char *subject) {
    fprintf(stderr, "%s: %s\n", subject, problem);
    exit(EXIT_FAILURE);
}

// libseccomp returns a negative errno.
static void check(int result, const char *subject) {
    if (result < 0) fail(strerror(-result), subject);
}

#define RETURN_IF_NAMED(name, constant) if (strcmp(name, #constant) == 0) return constant

static uint32_t read_action(void) {
    char name[64];
    unsigned error;
    if (scanf("%63s %u", name, &error) != 2) fail("expected an action", "input");
    if (strcmp(name, "SCMP_ACT_ERRNO") == 0) return SCMP_ACT_ERRNO(error);
    RETURN_IF_NAMED(name, SCMP_ACT_ALLOW);
    RETURN_IF_NAMED(name, SCMP_ACT_KILL);
    RETURN_IF_NAMED(name, SCMP_ACT_KILL_PROCESS);
    RETURN_IF_NAMED(name, SCMP_ACT_KILL_THREAD);
    RETURN_IF_NAMED(name, SCMP_ACT_LOG);
    RETURN_IF_NAMED(name, SCMP_ACT_TRAP);
    fail("unknown action", name);
}

static enum scmp_compare operator_named(const char *name) {
    RETURN_IF_NAMED(name, SCMP_CMP_EQ);
    RETURN_IF_NAMED(name, SCMP_CMP_GE);
    RETURN_IF_NAMED(name, SCMP_CMP_GT);
    RETURN_IF_NAMED(name, SCMP_CMP_LE);
    RETURN_IF_NAMED(name, SCMP_CMP_LT);
    RETURN_IF_NAMED(name, SCMP_CMP_MASKED_EQ);
    RETURN_IF_NAMED(name, SCMP_CMP_NE);
    fail("unknown operator", name);
}

static struct scmp_arg_cmp read_comparison(void) {
    struct scmp_arg_cmp comparison;
    char name[64];
    if (scanf("%u %63s %" SCNu64 " %" SCNu64, &comparison.arg, name, &comparison.datum_a, &comparison.datum_b) != 4)
        fail("expected a comparison", "input");
    comparison.op = operator_named(name);
    if (comparison.op != SCMP_CMP_MASKED_EQ) comparison.datum_b = 0;
    return comparison;
}

// Returns false at the end of the input.
static bool read_rule(scmp_filter_ctx filter) {
    char name[64];
    if (scanf("%63s", name) != 1) return false;
    int syscall = isdigit((unsigned char)name[0]) ? atoi(name) : seccomp_syscall_resolve_name(name);
    uint32_t action = read_action();
    unsigned count;
    if (scanf("%u", &count) != 1 || count > ARGUMENT_COUNT) fail("expected a count of comparisons", name);
    struct scmp_arg_cmp comparisons[ARGUMENT_COUNT];
    for (unsigned index = 0; index < count; index++) comparisons[index] = read_comparison();
    check(seccomp_rule_add_array(filter, action, syscall, count, comparisons), name);
    return true;
}

static void write_filter(uint32_t arch, const char *path) {
    unsigned layout;
    if (scanf("%u", &layout) != 1) fail("expected a layout", "input");
    scmp_filter_ctx filter = seccomp_init(read_action());
    if (filter == NULL) fail("refused", "the default action");
    if (arch != seccomp_arch_native()) {
        check(seccomp_arch_add(filter, arch), "the architecture");
        check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "the native architecture");
    }
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, read_action()), "the action for other architectures");
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, layout), "the layout");
    while (read_rule(filter)) continue;
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (file < 0) fail("cannot create it", path);
    check(seccomp_export_bpf(filter, file), path);
    seccomp_release(filter);
}

static void print_syscalls(uint32_t arch) {
    for (int number = 0; number < SYSCALL_LIMIT; number++) {
        char *name = seccomp_syscall_resolve_num_arch(arch, number);
        if (name != NULL) printf("%s %d\n", name, number);
        free(name);
    }
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3) fail("libseccomp ARCH [FILE]", "usage");
    uint32_t arch = seccomp_arch_resolve_name(argv[1]);
    if (arch == 0) fail("unknown architecture", argv[1]);
    if (argc == 2) {
        print_syscalls(arch);
    } else {
        write_filter(arch, argv[2]);
    }
    return EXIT_SUCCESS;
}
