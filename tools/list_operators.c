// Rewrites docs/operators.md from the operator table: copies standard input down to the marker, and prints
// the list in place of the rest. The argument is a file of the operators that onnxruntime-web registers.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/table.h"

static const char MARKER[] = "<!-- `make docs` writes the rest of this page. -->\n";

// Empty for the default domain.
static int domain_length(const dn_operator *row) {
    const char *dot = strrchr(row->name, '.');
    return dot ? (int)(dot - row->name) : 0;
}

static int compare_domains(const dn_operator *a, const dn_operator *b) {
    int longer_by = domain_length(a) - domain_length(b);
    return longer_by ? longer_by : strncmp(a->name, b->name, (size_t)domain_length(a));
}

static int compare_rows(const void *first, const void *second) {
    const dn_operator *a = first, *b = second;
    int order = compare_domains(a, b);
    return order ? order : strcmp(a->name, b->name);
}

static void print_heading(const dn_operator *row) {
    if (domain_length(row))
        printf("\n## %.*s\n", domain_length(row), row->name);
    else
        printf("\n## The default domain\n");
    printf("\n| Operator | Since opset | Inputs |\n|---|---|---|\n");
}

static void print_row(const dn_operator *row) {
    int length = domain_length(row);
    printf("| %s | %d | %d", row->name + (length ? length + 1 : 0), row->since, row->min_inputs);
    if (row->max_inputs == DN_ANY) printf(" or more");
    if (row->max_inputs > row->min_inputs) printf(" to %d", row->max_inputs);
    printf(" |\n");
}

static bool print_lacking(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) return false;
    printf("\n## In onnxruntime-web, but not here\n\n");
    char name[256];
    while (fscanf(file, "%255s", name) == 1)
        if (!dn_find_operator(name)) printf("- %s\n", name);
    return !fclose(file);
}

int main(int argc, char **argv) {
    char line[1024] = "";
    while (strcmp(line, MARKER) != 0) {
        if (!fgets(line, sizeof line, stdin)) {
            fprintf(stderr, "list-operators: the page lacks the line %s", MARKER);
            return EXIT_FAILURE;
        }
        fputs(line, stdout);
    }

    if (argc != 2 || !print_lacking(argv[1])) {
        fprintf(stderr, "list-operators: it needs the path of tools/peer-operators.txt\n");
        return EXIT_FAILURE;
    }

    int count = 0;
    while (dn_operator_at(count)) count++;
    dn_operator *rows = calloc((size_t)count + 1, sizeof *rows);
    if (!rows) return EXIT_FAILURE;
    for (int i = 0; i < count; i++) rows[i] = *dn_operator_at(i);
    qsort(rows, (size_t)count, sizeof *rows, compare_rows);
    for (int i = 0; i < count; i++) {
        if (i == 0 || compare_domains(&rows[i - 1], &rows[i])) print_heading(&rows[i]);
        print_row(&rows[i]);
    }
    free(rows);
    return EXIT_SUCCESS;
}
