#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#include "ops/text/operators.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "base/text.h"
#include "ops/text/pattern.h"

typedef DN_LIST(const char *) texts;

static dn_arena *scratch(const dn_host_step *step) {
    return &step->op->g->arena;
}

// `table` is an argument of strings, whose table is the run's. It gives NULL on failure.
static dn_tensor *new_strings(dn_host_step *step, const dn_tensor *table, int rank, const int64_t *dims) {
    if (!dn_step_result(step, 0, DN_STRING, rank, dims)) return NULL;
    step->out[0]->strings = dn_strings_retain(table->strings);
    return step->out[0];
}

static void set(const dn_host_step *step, size_t index, const char *text) {
    if (!dn_op_failed(step->op))
        dn_set_string(step->out[0], index, step->out[0]->strings, text, step->op->g->error);
}

// Does the work in a locale of its own, whichever the program has set.
static void in_locale(dn_host_step *step, bool needs_unicode, void (*work)(dn_host_step *step)) {
    locale_t own = newlocale(LC_ALL_MASK, needs_unicode ? "C.UTF-8" : "C", (locale_t)0);
    if (!own) own = newlocale(LC_ALL_MASK, "en_US.UTF-8", (locale_t)0);
    if (!dn_support(step->op, own, "it needs the locale C.UTF-8 or en_US.UTF-8")) return;
    locale_t outer = uselocale(own);
    work(step);
    uselocale(outer);
    freelocale(own);
}

// ---- RegexFullMatch and StringConcat

static void match(dn_host_step *step) {
    const dn_tensor *x = step->in[0];
    regex_t pattern;
    if (!dn_compile_pattern(step->op, dn_attr_string(step->op, "pattern", ""), &pattern)) return;
    bool *matches = dn_step_result(step, 0, DN_BOOL, x->rank, x->dims);
    for (size_t i = 0; matches && i < x->count; i++) {
        const char *text = dn_tensor_string(x, i);
        regmatch_t found;
        matches[i] =
            dn_find_pattern(&pattern, text, strlen(text), 0, &found) && !found.rm_so && !text[found.rm_eo];
    }
    regfree(&pattern);
}

void dn_match_strings(dn_host_step *step) {
    in_locale(step, false, match);
}

void dn_concatenate_strings(dn_host_step *step) {
    const dn_tensor *a = step->in[0], *b = step->in[1];
    dn_text joined = {scratch(step)};
    new_strings(step, a, a->rank, a->dims);
    for (size_t i = 0; i < a->count && !dn_op_failed(step->op); i++) {
        joined.length = 0;
        dn_print(&joined, "%s%s", dn_tensor_string(a, i), dn_tensor_string(b, i));
        set(step, i, dn_string(&joined));
    }
}

// ---- StringNormalizer

static const char *in_case(dn_host_step *step, const char *text, wint_t (*change)(wint_t)) {
    size_t length = strlen(text);
    wchar_t *wide = dn_op_new(step->op, wchar_t, (int64_t)length + 1);
    char *changed =
        dn_op_new(step->op, char, 2 * (int64_t)length + 1); // no letter's other case is twice as long
    if (!wide || !changed) return "";
    if (!dn_expect(step->op, mbstowcs(wide, text, length + 1) != (size_t)-1, "a string is not UTF-8"))
        return "";
    for (wchar_t *c = wide; *c; c++) *c = (wchar_t)change((wint_t)*c);
    wcstombs(changed, wide, 2 * length);
    return changed;
}

static bool is_same_text(const void *member, const void *key) {
    return !strcmp(member, key);
}

static void normalize(dn_host_step *step) {
    const dn_tensor *x = step->in[0];
    const dn_attribute *listed = dn_attr(step->op, "stopwords");
    bool folds = !dn_attr_int(step->op, "is_case_sensitive", 0);
    int action = dn_attr_choice(step->op, "case_change_action", "NONE LOWER UPPER");
    dn_set stopwords = {0};
    for (int i = 0; listed && i < listed->strings.count; i++) {
        const char *word =
            folds ? in_case(step, listed->strings.items[i], towlower) : listed->strings.items[i];
        dn_set_add(scratch(step), &stopwords, dn_hash(0, word, strlen(word)), (void *)word);
    }
    texts kept = {0};
    for (size_t i = 0; i < x->count; i++) {
        const char *text = dn_tensor_string(x, i),
                   *word = folds && stopwords.count ? in_case(step, text, towlower) : text;
        if (dn_set_find(&stopwords, dn_hash(0, word, strlen(word)), is_same_text, word)) continue;
        if (action) text = in_case(step, text, action == 1 ? towlower : towupper);
        (void)dn_push(scratch(step), &kept, text);
    }
    new_strings(step, x, x->rank, (int64_t[]){1, DN_MAX(kept.count, 1)} + 2 - x->rank);
    for (int i = 0; i < kept.count; i++) set(step, (size_t)i, kept.items[i]);
}

void dn_normalize_strings(dn_host_step *step) {
    in_locale(step, true, normalize);
}

// ---- StringSplit and Tokenizer

static void add_piece(dn_host_step *step, texts *pieces, const char *start, size_t length) {
    const char *piece = dn_arena_string(scratch(step), start, length);
    if (piece) (void)dn_push(scratch(step), pieces, piece);
}

// Each string's pieces go along a new axis.
static void give_pieces(dn_host_step *step, const texts *pieces, const char *padding) {
    const dn_tensor *x = step->in[0];
    int64_t dims[DN_MAX_RANK], width = 0;
    memcpy(dims, x->dims, sizeof dims);
    for (size_t i = 0; i < x->count; i++) width = DN_MAX(width, pieces[i].count);
    dims[x->rank] = width;
    if (!new_strings(step, x, x->rank + 1, dims)) return;
    for (size_t i = 0; i < x->count; i++)
        for (int k = 0; k < width; k++)
            set(step, i * (size_t)width + (size_t)k, k < pieces[i].count ? pieces[i].items[k] : padding);
}

static texts split_at(dn_host_step *step, const char *text, const char *delimiter, int64_t splits) {
    texts pieces = {0};
    for (const char *end; splits-- && (end = strstr(text, delimiter)); text = end + strlen(delimiter))
        add_piece(step, &pieces, text, (size_t)(end - text));
    add_piece(step, &pieces, text, strlen(text));
    return pieces;
}

static texts split_at_spaces(dn_host_step *step, const char *text, int64_t splits) {
    static const char SPACES[] = " \t\n\v\f\r";
    texts pieces = {0};
    for (text += strspn(text, SPACES); *text; text += strspn(text, SPACES)) {
        size_t length = splits-- ? strcspn(text, SPACES) : strlen(text);
        while (strchr(SPACES, text[length - 1])) length--;
        add_piece(step, &pieces, text, length);
        text += length;
    }
    return pieces;
}

void dn_split_strings(dn_host_step *step) {
    const dn_tensor *x = step->in[0];
    const char *delimiter = dn_attr_string(step->op, "delimiter", "");
    int64_t splits = DN_MAX(dn_attr_int(step->op, "maxsplit", -1), -1);
    texts *pieces = dn_op_new(step->op, texts, (int64_t)x->count);
    int64_t *counts = dn_step_result(step, 1, DN_INT64, x->rank, x->dims);
    for (size_t i = 0; counts && i < x->count; i++) {
        const char *text = dn_tensor_string(x, i);
        pieces[i] =
            *delimiter ? split_at(step, text, delimiter, splits) : split_at_spaces(step, text, splits);
        counts[i] = pieces[i].count;
    }
    if (counts) give_pieces(step, pieces, "");
}

static bool add_token(dn_host_step *step, texts *tokens, const char *start, size_t length) {
    int64_t characters = 0;
    for (size_t i = 0; i < length; i++) characters += !dn_continues_character(start[i]);
    bool is_long_enough = characters >= dn_attr_int(step->op, "mincharnum", 1);
    if (is_long_enough) add_piece(step, tokens, start, length);
    return is_long_enough;
}

static size_t after_character(const char *text, size_t at) {
    if (text[at])
        while (dn_continues_character(text[++at])) {
        }
    else
        at++;
    return at;
}

static void add_matches(dn_host_step *step, const regex_t *pattern, const char *text, texts *tokens) {
    size_t length = strlen(text);
    regmatch_t m;
    for (size_t at = 0; at < length && dn_find_pattern(pattern, text, length, at, &m);)
        at = add_token(step, tokens, text + m.rm_so, (size_t)(m.rm_eo - m.rm_so))
                 ? (size_t)m.rm_eo
                 : after_character(text, (size_t)m.rm_so);
}

// A separator that matches nothing separates nothing.
static void add_gaps(dn_host_step *step, const regex_t *pattern, const char *text, texts *tokens) {
    size_t length = strlen(text), start = 0;
    regmatch_t m;
    for (size_t at = 0; at < length && dn_find_pattern(pattern, text, length, at, &m);) {
        at = m.rm_eo > m.rm_so ? (size_t)m.rm_eo : after_character(text, (size_t)m.rm_so);
        if (m.rm_eo == m.rm_so) continue;
        add_token(step, tokens, text + start, (size_t)m.rm_so - start);
        start = at;
    }
    add_token(step, tokens, text + start, length - start);
}

typedef void cutter(dn_host_step *step, const regex_t *pattern, const char *text, texts *tokens);

static void cut_further(dn_host_step *step, const char *pattern, cutter *cut, texts *rows) {
    regex_t compiled;
    if (!dn_compile_pattern(step->op, pattern, &compiled)) return;
    for (size_t i = 0; i < step->in[0]->count; i++) {
        texts finer = {0};
        for (int k = 0; k < rows[i].count; k++) cut(step, &compiled, rows[i].items[k], &finer);
        rows[i] = finer;
    }
    regfree(&compiled);
}

static void add_marks(dn_host_step *step, texts *rows) {
    bool has_tokens = false;
    for (size_t i = 0; i < step->in[0]->count; i++) has_tokens |= rows[i].count > 0;
    for (size_t i = 0; has_tokens && i < step->in[0]->count; i++) {
        texts marked = {0};
        for (int k = -1; k <= rows[i].count; k++)
            (void)dn_push(scratch(step), &marked,
                          k < 0               ? "\x02"
                          : k < rows[i].count ? rows[i].items[k]
                                              : "\x03");
        rows[i] = marked;
    }
}

static void tokenize(dn_host_step *step) {
    const dn_tensor *x = step->in[0];
    const dn_attribute *given = dn_attr(step->op, "separators");
    dn_names separators = given ? given->strings : (dn_names){0};
    const char *token = dn_attr_string(step->op, "tokenexp", "");
    bool by_character = !strcmp(token, ".") || (separators.count == 1 && !*separators.items[0]);
    texts *rows = dn_op_new(step->op, texts, (int64_t)x->count);
    if (!rows) return;
    for (size_t i = 0; i < x->count; i++) (void)dn_push(scratch(step), &rows[i], dn_tensor_string(x, i));
    if (by_character || *token) cut_further(step, by_character ? "(?s)." : token, add_matches, rows);
    for (int i = 0; !by_character && i < separators.count; i++)
        cut_further(step, separators.items[i], add_gaps, rows);
    if (dn_attr_int(step->op, "mark", 0)) add_marks(step, rows);
    give_pieces(step, rows, dn_attr_string(step->op, "pad_value", ""));
}

void dn_tokenize_strings(dn_host_step *step) {
    in_locale(step, false, tokenize);
}

// ---- Cast

static void format_number(char *text, size_t capacity, dn_type type, dn_number n) {
    if (type == DN_INT64)
        snprintf(text, capacity, "%lld", (long long)n.integer);
    else if (type == DN_UINT64)
        snprintf(text, capacity, "%llu", (unsigned long long)n.integer);
    else if (isfinite(n.real))
        snprintf(text, capacity, "%.8g", n.real);
    else
        snprintf(text, capacity, "%s", isnan(n.real) ? "NaN" : n.real < 0 ? "-INF" : "INF");
}

// An integer may have a fraction, which is dropped.
static dn_number parse_number(dn_op *op, dn_type type, const char *text) {
    char *end;
    errno = 0;
    dn_number n = dn_is_float(type)  ? (dn_number){.real = strtod(text, &end)}
                  : type == DN_INT64 ? (dn_number){.integer = strtoll(text, &end, 10)}
                                     : (dn_number){.integer = (int64_t)strtoull(text, &end, 10)};
    bool is_read =
        end > text && !strpbrk(text, type == DN_UINT64 ? "xX(-" : "xX(") && (dn_is_float(type) || !errno);
    if (!dn_is_float(type) && *end == '.') end += 1 + strspn(end + 1, "0123456789");
    dn_expect(op, is_read && !end[strspn(end, " \t\n\v\f\r")], "\"%s\" cannot be read as %s", text,
              dn_type_name(type));
    return n;
}

static void cast(dn_host_step *step) {
    const dn_tensor *x = step->in[0], *like = step->in[1];
    if (like->type == DN_STRING)
        new_strings(step, like, x->rank, x->dims);
    else
        dn_step_result(step, 0, like->type, x->rank, x->dims);
    for (size_t i = 0; i < x->count && !dn_op_failed(step->op); i++) {
        char text[32];
        if (like->type == DN_STRING) {
            format_number(text, sizeof text, x->type, dn_read_element(x->type, x->data, i));
            set(step, i, text);
        } else {
            dn_write_element(like->type, step->out[0]->data, i,
                             parse_number(step->op, like->type, dn_tensor_string(x, i)));
        }
    }
}

void dn_cast_strings(dn_host_step *step) {
    in_locale(step, false, cast);
}
