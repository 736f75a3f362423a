/* Stands in for load.c, with readings that the test sets. */

KB_EXPORT struct {
    kb_load load;
    int64_t cores, quota, readings;
} machine;

static int usable_cores(void) { return (int)machine.cores; }
static int quota_cores(void) { return (int)machine.quota; }
static kb_load read_load(void) { return machine.readings++, machine.load; }
