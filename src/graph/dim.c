// Expressions are polynomials in a canonical form, interned, so that equal formulas are the same pointer and
// products cancel. Their variables ("atoms") are symbols, rooms, and the quotients that do not cancel.
#include "graph/dim.h"

#include <string.h>

enum { MAX_DEGREE = 6, MAX_TERMS = 12 };

typedef struct term {
    uint64_t factor;           // unsigned, so that it wraps
    int32_t atoms[MAX_DEGREE]; // 1 + index in dn_dims.expressions, descending, then zeros
} term;

typedef struct polynomial {
    int count;
    bool overflowed;
    term terms[MAX_TERMS]; // in order of atoms, with no zero factor
} polynomial;

typedef struct dn_expression {
    enum { SYMBOL, QUOTIENT, ROOM, SUM } kind;
    int32_t atom; // its own number
    int64_t value;
    dn_dims *dims;
    dn_dim dividend, divisor; // a room has its length as the dividend
    int term_count;
    const term *terms;
} dn_expression;

typedef struct dn_guard {
    dn_dim a, b;
    enum relation { EQUAL, UNEQUAL, LESS, NOT_LESS } relation;
} dn_guard;

int64_t dn_dim_now(dn_dim d) {
    return d.expression ? d.expression->value : d.constant;
}

static dn_dims *owner(dn_dim a, dn_dim b) {
    return (a.expression ? a : b).expression->dims;
}

static uint32_t hash_pair(dn_dim a, dn_dim b) {
    int64_t words[] = {a.constant, a.expression ? a.expression->atom : 0, b.constant,
                       b.expression ? b.expression->atom : 0};
    return dn_hash(0, words, sizeof words);
}

// ---- Evaluating

static int64_t floor_divide(int64_t a, int64_t b) {
    if (b == 0) return 0;
    if (b == -1) return (int64_t)(0 - (uint64_t)a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t room_for(int64_t length) {
    int64_t room = 32;
    while (room < length && room <= INT64_MAX / 2) room *= 2;
    return room;
}

static int64_t evaluate(const dn_expression *e) {
    if (e->kind == SYMBOL) return e->value;
    if (e->kind == ROOM) return room_for(dn_dim_now(e->dividend));
    if (e->kind == QUOTIENT) return floor_divide(dn_dim_now(e->dividend), dn_dim_now(e->divisor));
    uint64_t sum = 0;
    for (const term *t = e->terms; t < e->terms + e->term_count; t++) {
        uint64_t product = t->factor;
        for (int i = 0; i < MAX_DEGREE && t->atoms[i]; i++)
            product *= (uint64_t)e->dims->expressions.items[t->atoms[i] - 1]->value;
        sum += product;
    }
    return (int64_t)sum;
}

static bool holds(const dn_guard *guard) {
    int64_t a = dn_dim_now(guard->a), b = dn_dim_now(guard->b);
    if (guard->relation == EQUAL || guard->relation == UNEQUAL) return (a == b) == (guard->relation == EQUAL);
    return (a < b) == (guard->relation == LESS);
}

void dn_symbol_set(dn_dim symbol, int64_t value) {
    dn_expression *e = symbol.expression;
    if (!e || e->value == value) return;
    e->value = value;
    e->dims->stale = true;
    e->dims->version++;
}

void dn_dims_evaluate(dn_dims *dims) {
    for (int i = 0; i < dims->expressions.count; i++)
        dims->expressions.items[i]->value = evaluate(dims->expressions.items[i]);
}

bool dn_dims_hold(dn_dims *dims) {
    if (!dims->stale) return true;
    dn_dims_evaluate(dims);
    for (int i = 0; i < dims->guards.count; i++)
        if (!holds(dims->guards.items[i])) return false;
    dims->stale = false;
    return true;
}

// ---- Interning. Without memory the result is the present value; the plan has failed by then.

static bool same_expression(const void *member, const void *key) {
    const dn_expression *a = member, *b = key;
    return a->kind == b->kind && dn_dim_same(a->dividend, b->dividend) &&
           dn_dim_same(a->divisor, b->divisor) && a->term_count == b->term_count &&
           (!a->term_count || !memcmp(a->terms, b->terms, (size_t)a->term_count * sizeof(term)));
}

static dn_dim intern(dn_expression e) {
    dn_dims *dims = e.dims;
    uint32_t hash = dn_hash(hash_pair(e.dividend, e.divisor), e.terms, (size_t)e.term_count * sizeof(term));
    dn_expression *known =
        e.kind == SYMBOL ? NULL : dn_set_find(&dims->known_expressions, hash, same_expression, &e);
    if (known) return (dn_dim){0, known};

    e.atom = dims->expressions.count + 1;
    e.value = evaluate(&e);
    e.terms = dn_arena_copy(dims->arena, e.terms, e.term_count, sizeof(term));
    dn_expression *added = e.terms ? dn_arena_copy(dims->arena, &e, 1, sizeof e) : NULL;
    if (!added || !dn_push(dims->arena, &dims->expressions, added)) return dn_fixed(e.value);
    if (e.kind != SYMBOL) dn_set_add(dims->arena, &dims->known_expressions, hash, added);
    return (dn_dim){0, added};
}

dn_dim dn_symbol(dn_dims *dims, int64_t present_value) {
    return intern((dn_expression){.kind = SYMBOL, .value = present_value, .dims = dims});
}

// ---- Polynomials

static void add_term(polynomial *p, term t) {
    if (!t.factor) return;
    int at = 0, order = -1;
    while (at < p->count && (order = memcmp(p->terms[at].atoms, t.atoms, sizeof t.atoms)) < 0) at++;
    term *place = p->terms + at;
    if (order == 0) {
        place->factor += t.factor;
        if (!place->factor) memmove(place, place + 1, (size_t)(--p->count - at) * sizeof t);
    } else if (p->count == MAX_TERMS) {
        p->overflowed = true;
    } else {
        memmove(place + 1, place, (size_t)(p->count++ - at) * sizeof t);
        *place = t;
    }
}

static polynomial expand(dn_dim d) {
    polynomial p = {0};
    const dn_expression *e = d.expression;
    if (!e)
        add_term(&p, (term){.factor = (uint64_t)d.constant});
    else if (e->kind != SUM)
        add_term(&p, (term){1, {e->atom}});
    else
        memcpy(p.terms, e->terms, (size_t)(p.count = e->term_count) * sizeof(term));
    return p;
}

static dn_dim collapse(dn_dims *dims, const polynomial *p) {
    const term *first = p->terms;
    if (p->count == 0) return dn_fixed(0);
    if (p->count == 1 && !first->atoms[0]) return dn_fixed((int64_t)first->factor);
    if (p->count == 1 && first->factor == 1 && !first->atoms[1])
        return (dn_dim){0, dims->expressions.items[first->atoms[0] - 1]};
    return intern((dn_expression){.kind = SUM, .dims = dims, .term_count = p->count, .terms = p->terms});
}

// Adds a * b to `sum`.
static void add_product(polynomial *sum, term a, const polynomial *b) {
    for (const term *t = b->terms; t < b->terms + b->count; t++) {
        term product = {.factor = a.factor * t->factor};
        int i = 0, j = 0;
        while (i + j < MAX_DEGREE && (a.atoms[i] || t->atoms[j])) {
            product.atoms[i + j] = DN_MAX(a.atoms[i], t->atoms[j]);
            *(a.atoms[i] > t->atoms[j] ? &i : &j) += 1;
        }
        if ((i < MAX_DEGREE && a.atoms[i]) || (j < MAX_DEGREE && t->atoms[j])) sum->overflowed = true;
        add_term(sum, product);
    }
}

// Sets *t to t / divisor if that leaves no remainder.
static bool divide_term(term *t, const term *divisor) {
    int64_t factor = floor_divide((int64_t)t->factor, (int64_t)divisor->factor);
    term quotient = {.factor = (uint64_t)factor};
    if (quotient.factor * divisor->factor != t->factor) return false;
    int cancelled = 0;
    for (int i = 0; i < MAX_DEGREE && t->atoms[i]; i++) {
        if (t->atoms[i] == divisor->atoms[cancelled])
            cancelled++;
        else
            quotient.atoms[i - cancelled] = t->atoms[i];
    }
    if (cancelled < MAX_DEGREE && divisor->atoms[cancelled]) return false;
    *t = quotient;
    return true;
}

// ---- Arithmetic

dn_dim dn_dim_add(dn_dim a, dn_dim b) {
    if (dn_is_fixed(a) && dn_is_fixed(b))
        return dn_fixed((int64_t)((uint64_t)a.constant + (uint64_t)b.constant));
    polynomial sum = expand(a), other = expand(b);
    add_product(&sum, (term){.factor = 1}, &other);
    if (sum.overflowed) return dn_dim_add(dn_fixed(dn_dim_pin(a)), dn_fixed(dn_dim_pin(b)));
    return collapse(owner(a, b), &sum);
}

dn_dim dn_dim_sub(dn_dim a, dn_dim b) {
    return dn_dim_add(a, dn_dim_times(b, -1));
}

dn_dim dn_dim_mul(dn_dim a, dn_dim b) {
    if (dn_is_fixed(a) && dn_is_fixed(b))
        return dn_fixed((int64_t)((uint64_t)a.constant * (uint64_t)b.constant));
    polynomial left = expand(a), right = expand(b), product = {0};
    for (int i = 0; i < left.count; i++) add_product(&product, left.terms[i], &right);
    if (product.overflowed) return dn_dim_mul(dn_fixed(dn_dim_pin(a)), dn_fixed(dn_dim_pin(b)));
    return collapse(owner(a, b), &product);
}

dn_dim dn_dim_div(dn_dim a, dn_dim b) {
    if (dn_is_fixed(a) && dn_is_fixed(b)) return dn_fixed(floor_divide(a.constant, b.constant));
    if (dn_dim_equal(b, dn_fixed(0))) return dn_fixed(0);
    if (dn_dim_same(a, b)) return dn_fixed(1);
    dn_dims *dims = owner(a, b);
    dn_dim quotient = intern((dn_expression){.kind = QUOTIENT, .dims = dims, .dividend = a, .divisor = b});

    polynomial dividend = expand(a), divisor = expand(b), exact = {0};
    if (divisor.count != 1) return quotient;
    for (int i = 0; i < dividend.count; i++) {
        if (!divide_term(&dividend.terms[i], divisor.terms)) return quotient;
        add_term(&exact, dividend.terms[i]);
    }
    // The two differ only where the dividend has wrapped.
    dn_dim cancelled = collapse(dims, &exact);
    return dn_dim_match(cancelled, quotient) ? cancelled : quotient;
}

dn_dim dn_dim_div_up(dn_dim a, dn_dim b) {
    return dn_dim_times(dn_dim_div(dn_dim_times(a, -1), b), -1);
}

dn_dim dn_dim_capacity(dn_dim length) {
    if (dn_is_fixed(length)) return dn_fixed(room_for(length.constant));
    return intern((dn_expression){.kind = ROOM, .dims = length.expression->dims, .dividend = length});
}

// Choosing a side under a guard keeps the result a plain polynomial, which can still cancel.
dn_dim dn_dim_min(dn_dim a, dn_dim b) {
    return dn_dim_less(b, a) ? b : a;
}
dn_dim dn_dim_max(dn_dim a, dn_dim b) {
    return dn_dim_less(a, b) ? b : a;
}

// ---- Guards

static bool same_guard(const void *member, const void *key) {
    const dn_guard *a = member, *b = key;
    return a->relation == b->relation && dn_dim_same(a->a, b->a) && dn_dim_same(a->b, b->b);
}

static void record(dn_dim a, enum relation relation, dn_dim b) {
    if (a.expression == b.expression) return;
    dn_dims *dims = owner(a, b);
    dn_guard guard = {a, b, relation};
    uint32_t hash = hash_pair(a, b);
    if (dn_set_find(&dims->known_guards, hash, same_guard, &guard)) return;
    dn_guard *added = dn_arena_copy(dims->arena, &guard, 1, sizeof guard);
    if (added && dn_push(dims->arena, &dims->guards, added))
        dn_set_add(dims->arena, &dims->known_guards, hash, added);
}

bool dn_dim_equal(dn_dim a, dn_dim b) {
    bool equal = dn_dim_now(a) == dn_dim_now(b);
    record(a, equal ? EQUAL : UNEQUAL, b);
    return equal;
}

bool dn_dim_less(dn_dim a, dn_dim b) {
    bool less = dn_dim_now(a) < dn_dim_now(b);
    record(a, less ? LESS : NOT_LESS, b);
    return less;
}

bool dn_dim_match(dn_dim a, dn_dim b) {
    return dn_dim_now(a) == dn_dim_now(b) && dn_dim_equal(a, b);
}

int64_t dn_dim_pin(dn_dim d) {
    record(d, EQUAL, dn_fixed(dn_dim_now(d)));
    return dn_dim_now(d);
}

// Past the last bucket, no choice changes.
int64_t dn_dim_bucket(dn_dim d) {
    enum { FIRST_TOP = 64, LAST_TOP = 1 << 22 };
    if (dn_is_fixed(d)) return DN_MAX(d.constant, 1);
    int64_t top = FIRST_TOP;
    while (top < LAST_TOP && dn_dim_now(d) > top) top *= 4;
    if (top > FIRST_TOP) record(dn_fixed(top / 4), LESS, d);
    if (top < LAST_TOP) record(dn_fixed(top), NOT_LESS, d);
    return top / 2;
}
