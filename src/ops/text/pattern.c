// A set of characters becomes a bracket of ASCII bytes, with alternatives for the longer characters. So the
// result does not depend on the machine's locales, and \b and \w are ASCII's, as they are in RE2.
#include "ops/text/pattern.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

// The C library builds a state for each copy that a count asks for, and copies states again for each anchor.
enum { MAX_ATOMS = 2000, MAX_ANCHORS = 8, MAX_DEPTH = 32, MAX_COUNT = 1000 };

#define ANY_LONG_CHARACTER "[\xc2-\xf4][\x80-\xbf]+"

typedef struct translator {
    dn_op *op;
    const char *pattern, *at;
    dn_text out;
    bool ignores_case, dot_takes_newline;
    int anchors;
} translator;

typedef struct character_set {
    bool ascii[128];
    bool has_all_longer;
    dn_text longer; // each after a bar
} character_set;

// What a part of the pattern costs, and whether it can match nothing.
typedef struct part {
    int64_t atoms;
    bool may_be_empty;
} part;

static bool refuse(translator *t, const char *what) {
    return dn_support(t->op, false, "the pattern \"%s\" has %s, which is not supported", t->pattern, what);
}

static bool take(translator *t, const char *text) {
    bool is_next = !strncmp(t->at, text, strlen(text));
    if (is_next) t->at += strlen(text);
    return is_next;
}

// ---- Sets

static int is_word(int c) {
    return isalnum(c) || c == '_';
}
static int is_perl_space(int c) {
    return isspace(c) && c != '\v';
}

static bool take_class(translator *t, character_set *set, bool in_bracket) {
    static const struct {
        const char *name;
        int (*has)(int);
        bool is_negated;
    } CLASSES[] = {{"\\d", isdigit},        {"\\w", is_word},       {"\\s", is_perl_space},
                   {"\\D", isdigit, true},  {"\\W", is_word, true}, {"\\S", is_perl_space, true},
                   {"[:alnum:]", isalnum},  {"[:alpha:]", isalpha}, {"[:blank:]", isblank},
                   {"[:cntrl:]", iscntrl},  {"[:digit:]", isdigit}, {"[:graph:]", isgraph},
                   {"[:lower:]", islower},  {"[:print:]", isprint}, {"[:punct:]", ispunct},
                   {"[:space:]", isspace},  {"[:upper:]", isupper}, {"[:word:]", is_word},
                   {"[:xdigit:]", isxdigit}};
    for (int i = 0; i < DN_COUNT(CLASSES); i++) {
        if ((*CLASSES[i].name == '[' && !in_bracket) || !take(t, CLASSES[i].name)) continue;
        for (int c = 1; c < 128; c++) set->ascii[c] |= (CLASSES[i].has(c) != 0) != CLASSES[i].is_negated;
        set->has_all_longer |= CLASSES[i].is_negated;
        return true;
    }
    if (in_bracket && !strncmp(t->at, "[:", 2)) refuse(t, "a named class of that form");
    return false;
}

// An ASCII character. A longer one goes straight into the set, and gives 0.
static int take_character(translator *t, character_set *set) {
    static const char LETTERS[] = "aftnrv", CONTROLS[] = "\a\f\t\n\r\v";
    const char *start = t->at;
    if (*start & 0x80) {
        while (dn_continues_character(*++t->at)) {
        }
        if (t->ignores_case) refuse(t, "(?i) with a character beyond ASCII");
        dn_print(&set->longer, "|");
        dn_print_characters(&set->longer, start, (size_t)(t->at - start));
        return 0;
    }
    bool is_escaped = take(t, "\\");
    char c = *t->at;
    if (!c) return refuse(t, "an unfinished escape or bracket");
    t->at++;
    if (!is_escaped || ispunct((unsigned char)c) || c == ' ') return c;
    if (strchr(LETTERS, c)) return CONTROLS[strchr(LETTERS, c) - LETTERS];
    return refuse(t, c == 'p' || c == 'P' ? "a Unicode class" : (char[]){'\\', c, 0});
}

static void take_member(translator *t, character_set *set, bool in_bracket) {
    if (take_class(t, set, in_bracket)) return;
    int first = take_character(t, set), last = first;
    if (in_bracket && t->at[0] == '-' && t->at[1] != ']' && take(t, "-")) {
        last = take_character(t, set);
        if (!first || last < first) refuse(t, "a range that is backward or beyond ASCII");
    }
    for (int c = first; c && c <= last; c++) set->ascii[c] = true;
}

static void negate(translator *t, character_set *set) {
    if (set->longer.length) refuse(t, "a negated character beyond ASCII");
    for (int c = 1; c < 128; c++) set->ascii[c] = !set->ascii[c];
    set->has_all_longer = !set->has_all_longer;
}

// In a bracket, ] must come first, ^ must not, and - must come last. Byte 0xff is in no UTF-8.
static void put_set(translator *t, const character_set *set) {
    dn_print(&t->out, "([%s\xff", set->ascii[']'] ? "]" : "");
    for (int c = 127; c > 0; c--)
        if (set->ascii[c] && c != ']' && c != '-') dn_print_characters(&t->out, &(char){(char)c}, 1);
    dn_print(&t->out, "%s]%s)", set->ascii['-'] ? "-" : "",
             set->has_all_longer ? "|" ANY_LONG_CHARACTER : dn_string(&set->longer));
}

static void translate_set(translator *t) {
    character_set set = {.longer.arena = t->out.arena};
    bool in_bracket = take(t, "["), is_negated = in_bracket ? take(t, "^") : take(t, ".");
    if (!in_bracket && is_negated) {
        set.ascii['\n'] = !t->dot_takes_newline;
    } else {
        do take_member(t, &set, in_bracket);
        while (in_bracket && !dn_op_failed(t->op) && !take(t, "]"));
    }
    for (int c = 'a'; t->ignores_case && c <= 'z'; c++) set.ascii[c] = set.ascii[toupper(c)] |= set.ascii[c];
    if (is_negated) negate(t, &set);
    put_set(t, &set);
}

// ---- Structure

static part translate_choice(translator *t, int depth);

static part translate_group(translator *t, int depth) {
    const char *name_end = strchr(t->at, '>');
    bool is_named =
        !strncmp(t->at, "?P<", 3) || (!strncmp(t->at, "?<", 2) && is_word((unsigned char)t->at[2]));
    if (is_named && name_end) t->at = name_end + 1;
    if (!take(t, "?:") && *t->at == '?')
        refuse(t, "a look-around, or flags other than a leading (?i) or (?s)");
    if (depth == MAX_DEPTH) refuse(t, "groups nested more than 32 deep");
    dn_print(&t->out, "(");
    part inner = translate_choice(t, depth + 1);
    if (!take(t, ")")) refuse(t, "an unclosed group");
    dn_print(&t->out, ")");
    return inner;
}

static part translate_atom(translator *t, int depth) {
    static const char *const ANCHORS[][2] = {{"^", "^"},   {"\\A", "^"},   {"$", "$"},
                                             {"\\z", "$"}, {"\\b", "\\b"}, {"\\B", "\\B"}};
    for (int i = 0; i < DN_COUNT(ANCHORS); i++) {
        if (!take(t, ANCHORS[i][0])) continue;
        if (++t->anchors > MAX_ANCHORS) refuse(t, "more than 8 anchors");
        dn_print(&t->out, "%s", ANCHORS[i][1]);
        return (part){1, true};
    }
    if (take(t, "(")) return translate_group(t, depth);
    translate_set(t);
    return (part){1, false};
}

// False if no repeat comes next. A brace that starts no count is a plain character. -1 is no most.
static bool take_repeat(translator *t, long *least, long *most) {
    if (*t->at && strchr("*+?", *t->at)) {
        *least = *t->at == '+';
        *most = *t->at++ == '?' ? 1 : -1;
        return true;
    }
    if (t->at[0] != '{' || !isdigit((unsigned char)t->at[1])) return false;
    char *end;
    *most = *least = strtol(t->at + 1, &end, 10);
    if (*end == ',') *most = isdigit((unsigned char)*++end) ? strtol(end, &end, 10) : -1;
    if (*end == '}') t->at = end + 1;
    return *end == '}';
}

static part translate_repeated(translator *t, int depth) {
    int anchors = t->anchors;
    long least, most;
    if (take_repeat(t, &least, &most)) return refuse(t, "a lazy repeat, or a repeat of nothing"), (part){0};
    part p = translate_atom(t, depth);
    if (!take_repeat(t, &least, &most)) return p;
    if (least > MAX_COUNT || most > MAX_COUNT) return refuse(t, "a count above 1000"), p;
    if (most != 1 && (p.may_be_empty || t->anchors > anchors))
        refuse(t, "a repeat of an anchor, or of what may be empty");
    dn_print(&t->out, most < 0 ? "{%d,}" : "{%d,%d}", (int)least, (int)most);
    return (part){p.atoms * DN_MAX(least + 1, most), p.may_be_empty || !least};
}

static part translate_choice(translator *t, int depth) {
    part whole = {0};
    bool is_branch_empty = true;
    while (!dn_op_failed(t->op) && *t->at && *t->at != ')') {
        bool ends_branch = take(t, "|");
        part next = ends_branch ? (part){1} : translate_repeated(t, depth);
        if (ends_branch) dn_print(&t->out, "|");
        whole = (part){whole.atoms + next.atoms, whole.may_be_empty || (ends_branch && is_branch_empty)};
        is_branch_empty = ends_branch || (is_branch_empty && next.may_be_empty);
        if (whole.atoms > MAX_ATOMS) refuse(t, "more than 2000 characters, once its counts are spelled out");
    }
    return (part){DN_MIN(whole.atoms, MAX_ATOMS), whole.may_be_empty || is_branch_empty};
}

bool dn_compile_pattern(dn_op *op, const char *pattern, regex_t *compiled) {
    translator t = {op, pattern, pattern, {&op->g->arena}};
    t.ignores_case = take(&t, "(?i)");
    t.dot_takes_newline = take(&t, "(?s)");
    dn_print(&t.out, "(");
    translate_choice(&t, 0);
    dn_print(&t.out, ")");
    if (*t.at) refuse(&t, "an unopened group");
#ifdef REG_ENHANCED // which gives macOS \b
    int flags = REG_EXTENDED | REG_ENHANCED;
#else
    int flags = REG_EXTENDED;
#endif
    return !dn_op_failed(op) &&
           (!regcomp(compiled, dn_string(&t.out), flags) || refuse(&t, "a form that the C library lacks"));
}

bool dn_find_pattern(const regex_t *compiled, const char *text, size_t length, size_t start,
                     regmatch_t *match) {
    *match = (regmatch_t){(regoff_t)start, (regoff_t)length};
    return !regexec(compiled, text, 1, match, REG_STARTEND | (start ? REG_NOTBOL : 0));
}
