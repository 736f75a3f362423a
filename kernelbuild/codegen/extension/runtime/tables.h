/* How a module describes itself to the binding. Follows runtime.h, and needs no Python header. */

/* A pattern is one of these, followed by its operands. A type is a letter of `kernelbuild.codegen.c.messages`, and an
 * object is an index into the module's tuple of objects. */
enum {
    KB_ARRAY,    /* type, rank, and for each axis its extent or -1 and whether it must be contiguous */
    KB_SCALAR,   /* type */
    KB_TYPED_SCALAR, /* type: a Python number, whose inputs are followed by the code of what was passed */
    KB_CONSTANT, /* object */
    KB_FUNCTION, /* object: the names that it goes by, each alone or after its module and a space */
    KB_STRING,
    KB_TUPLE,  /* length, and a pattern for each item */
    KB_DEFAULT /* the signature leaves this parameter out */
};

typedef struct {
    kb_host *host;
    const int64_t *pattern; /* one for each parameter */
    int strings;            /* object: the tuple of strings that it knows */
    int conversions;        /* object: the position, dtype and layout of each array that may be converted; or -1 */
    int slots, arrays, texts;
    int first_table, table_count; /* its global tables, among those of the entry */
    const char *written;          /* a digit for each array */
} kb_overload;

typedef struct {
    const char *name, *documentation;
    void *(*function)(void *, void *const *, intptr_t, void *);
    int parameters, positional_only, positional;
    int description;     /* object: the name, the parameters' names, and the signatures as text */
    const int *defaults; /* for each parameter an object, KB_REQUIRED or KB_OPAQUE */
    int overload_count;
    const kb_overload *overloads; /* as declared */
    const int *by_specificity;
    _Bool reads_globals;
} kb_entry;

typedef struct {
    char *data;
    int64_t bytes;
} kb_table;

/* An external function. The table ends with a null entry. */
typedef struct {
    void **entry;
    const char *expression; /* in Python, for its address and an object to keep */
} kb_extern;
extern const kb_extern kb_externs[];

enum { KB_REQUIRED = -1, KB_OPAQUE = -2 /* a default that has no literal */ };

typedef struct {
    const char *name;
    const char *objects; /* a Python expression */
    int entry_count;
    const kb_entry *entries;
    /* The best instruction set that the processor has and that the cap allows, or -1 if the cap means nothing. */
    int (*choose_isa)(const char *cap);
    const char *const *isa_names;
    const char *caps;
    int (*finish)(void *module); /* or null */
    const char *globals;         /* a literal, for globals.py */
    int table_count;
    const kb_table *tables; /* the global tables as they were built */
} kb_module;

int kb_thread_count(void);

void *kb_dispatch(void *module, const kb_entry *entry, void *const *arguments, intptr_t count, void *keywords);
void *kb_create_module(const kb_module *module);
