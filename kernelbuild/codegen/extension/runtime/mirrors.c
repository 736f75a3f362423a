/* Keeps the host's and the devices' copies of an array coherent. Bytes move only when a place needs what it lacks. */

enum { ELEMENT_BYTES = 64 << 10 /* that cross in the time that one element takes */, MOST_TOUCHES = 512 };

kb_mirror *kb_new_mirror(kb_session *session, void *base, int64_t bytes, unsigned holders) {
    kb_mirror *mirror = calloc(1, sizeof *mirror);
    kb_segment *whole = malloc(sizeof *whole);
    if (!mirror || !whole) {
        free(mirror), free(whole);
        return out_of_host_memory(session, sizeof *mirror), (kb_mirror *)0;
    }
    *whole = (kb_segment){bytes, holders};
    mirror->base = base, mirror->bytes = bytes, mirror->session = session, mirror->home = -1;
    mirror->segments = whole, mirror->count = 1;
    if ((mirror->next = session->mirrors)) mirror->next->back = &mirror->next;
    *(mirror->back = &session->mirrors) = mirror;
    return mirror;
}

void kb_drop_mirror(kb_mirror *mirror) {
    for (int device = mirror->keeper != 0; device < KB_DEVICES; device++)
        if (mirror->blocks[device]) spare_block(mirror->session, device, mirror->blocks[device]);
    if ((*mirror->back = mirror->next)) mirror->next->back = mirror->back;
    if (mirror->owner) mirror->owner->mirror = 0;
    for (kb_strided *array = mirror->arrays, *next; array; array = next) next = array->next, free(array);
    free(mirror->shadow), free(mirror->segments), free(mirror);
}

void *kb_renew_mirrored(kb_call *call, kb_owner **owner, int64_t bytes) {
    if (*owner && (*owner)->references == 1 && (*owner)->mirror) kb_drop_mirror((*owner)->mirror);
    void *memory = kb_renew(owner, bytes);
    if (!memory || !((*owner)->mirror = kb_new_mirror(call->session, memory, bytes, 0))) return 0;
    (*owner)->mirror->owner = *owner;
    return memory;
}

kb_owner *kb_mirror_table(kb_call *call, void *memory, int64_t bytes) {
    kb_mirror *mirror = kb_new_mirror(call->session, memory, bytes, 1u << KB_HOST);
    if (!mirror) return 0;
    mirror->direct = 1;
    mirror->table = (kb_owner){.references = 1, .mirror = mirror};
    return &mirror->table;
}

/* A copy keeps the alignment of its addresses, so that vectors line up where they do on the host. */
int kb_place_block(kb_mirror *mirror, int device) {
    if (mirror->blocks[device]) return 0;
    mirror->shifts[device] = (uintptr_t)mirror->base % 16;
    return !(mirror->blocks[device] = take_block(mirror->session, device, mirror->shifts[device] + mirror->bytes));
}

/* Makes a segment end at `at`. */
static int cut(kb_mirror *mirror, int64_t at) {
    int64_t k = 0;
    while (mirror->segments[k].end < at) k++;
    if (at == 0 || mirror->segments[k].end == at) return 0;
    kb_segment *segments = realloc(mirror->segments, (size_t)(mirror->count + 1) * sizeof *segments);
    if (!segments) return out_of_host_memory(mirror->session, (mirror->count + 1) * (int64_t)sizeof *segments);
    memmove(segments + k + 1, segments + k, (size_t)(mirror->count++ - k) * sizeof *segments);
    segments[k].end = at;
    mirror->segments = segments;
    return 0;
}

static void join_segments(kb_mirror *mirror) {
    int64_t kept = 0;
    for (int64_t k = 1; k < mirror->count; k++) {
        kept += mirror->segments[k].holders != mirror->segments[kept].holders;
        mirror->segments[kept] = mirror->segments[k];
    }
    mirror->count = kept + 1;
}

/* Copies to an array those of its elements that lie between `first` and `end`, whose bytes `from` holds. */
static void scatter(const kb_strided *array, int axis, char *at, char *first, char *end, const char *from) {
    const int64_t *shape = array->layout, *strides = shape + array->rank;
    _Bool run = axis == array->rank - 1 && strides[axis] == array->itemsize;
    if (axis < array->rank && !run) {
        for (int64_t k = 0; k < shape[axis]; k++) scatter(array, axis + 1, at + k * strides[axis], first, end, from);
        return;
    }
    char *low = at < first ? first : at, *high = at + (run ? shape[axis] : 1) * array->itemsize;
    if (high > end) high = end;
    if (low < high) memcpy(low, from + (low - first), (size_t)(high - low));
}

static int download(kb_mirror *mirror, int device, int64_t first, int64_t end) {
    kb_session *session = mirror->session;
    kb_block *block = mirror->blocks[device];
    if (mirror->borrowed.bytes && !mirror->shadow) {
        if (!(mirror->shadow = malloc((size_t)mirror->bytes))) return out_of_host_memory(session, mirror->bytes);
        mirror->delta = (intptr_t)mirror->shadow - (intptr_t)mirror->base;
    }
    /* What lies between an argument's elements may be read-only, or another thread's to write. */
    int64_t bytes = end - first;
    char *host = mirror->base + first + mirror->delta, *landing = mirror->gaps ? malloc((size_t)bytes) : host;
    if (!landing) return out_of_host_memory(session, bytes);
    int queue = block->writer ? __builtin_ctz(block->writer) : 0;
    session->on[device].busy &= ~(1u << queue);
    int code = kb_driver.copy(&session->devices[device], queue, block->handle, mirror->shifts[device] + first, landing,
                              bytes, 0);
    if (mirror->gaps && !code && bytes <= 8 && memcmp(host, landing, (size_t)bytes)) memcpy(host, landing, (size_t)bytes);
    if (mirror->gaps && !code && bytes > 8)
        for (kb_strided *array = mirror->arrays; array; array = array->next)
            scatter(array, 0, array->data, host, host + bytes, landing);
    if (mirror->gaps) free(landing);
    return refused(session, code, "copy an array from the device", 0);
}

static int transfer(kb_mirror *mirror, kb_segment *segment, int64_t first, int place, int queue) {
    kb_session *session = mirror->session;
    int64_t bytes = segment->end - first;
    _Bool on_host = segment->holders >> KB_HOST, across = !on_host && place != KB_HOST && kb_driver.copy_across;
    int source = __builtin_ctz(segment->holders);
    if (!on_host && settle(session, source)) return 1;
    if (!on_host && !across) {
        if (download(mirror, source, first, segment->end)) return 1;
        segment->holders |= 1u << KB_HOST;
    }
    if (place == KB_HOST) return 0;
    const kb_device *device = &session->devices[place];
    kb_block *block = mirror->blocks[place];
    int64_t offset = mirror->shifts[place] + first;
    if (use_block(session, place, block, queue, 1)) return 1;
    if (across && wait_for(session, source, mirror->blocks[source]->writer)) return 1;
    int code = across ? kb_driver.copy_across(device, queue, block->handle, offset, &session->devices[source],
                                              mirror->blocks[source]->handle, mirror->shifts[source] + first, bytes)
                      : kb_driver.copy(device, queue, block->handle, offset, mirror->base + first + mirror->delta, bytes, 1);
    segment->holders |= code ? 0 : 1u << place;
    block->users = block->writer = 0;
    return refused(session, code, "copy an array to the device", 0);
}

/* Brings a range up to date in one place. If it is then to be written, the other places lose it. */
static int acquire(kb_mirror *mirror, int place, int queue, int64_t first, int64_t end, _Bool writes) {
    if (place != KB_HOST && (settle(mirror->session, place) || kb_place_block(mirror, place))) return 1;
    if (first < 0) first = 0;
    if (end > mirror->bytes) end = mirror->bytes;
    if (first >= end) return 0;
    int failed = cut(mirror, first) || cut(mirror, end);
    for (int64_t k = 0, start = 0; !failed && start < end; start = mirror->segments[k++].end) {
        kb_segment *segment = &mirror->segments[k];
        if (start < first) continue;
        if (segment->holders && !(segment->holders >> place & 1)) failed = transfer(mirror, segment, start, place, queue);
        if (writes && !failed) segment->holders = 1u << place;
    }
    join_segments(mirror);
    if (place != KB_HOST) {
        mirror->touches = 0;
        mirror->direct = writes ? 0 : mirror->direct > 0;
    }
    return failed;
}

/* The host is about to use an element. Elements move singly until that has cost as much as moving them all would. */
void *kb_touch(kb_mirror *mirror, void *address, int bytes, _Bool writes) {
    _Bool whole = ++mirror->touches * ELEMENT_BYTES >= mirror->bytes || mirror->touches >= MOST_TOUCHES;
    int64_t at = (char *)address - mirror->base;
    mirror->declared = 0;
    if (acquire(mirror, KB_HOST, 0, whole ? 0 : at, whole ? mirror->bytes : at + bytes, writes)) return 0;
    if (whole) mirror->direct = 1 + writes;
    return (char *)address + mirror->delta;
}

void *kb_take(kb_owner *owner, void *address) {
    kb_mirror *mirror = owner ? owner->mirror : 0;
    if (!mirror) return address;
    mirror->touches = MOST_TOUCHES;
    return mirror->direct > 1 ? (char *)address + mirror->delta : kb_touch(mirror, address, 0, 1);
}

int kb_declare(kb_owner *owner, void *first, void *end, _Bool writes) {
    kb_mirror *mirror = owner ? owner->mirror : 0;
    if (!mirror) return 0;
    mirror->declared = mirror->session->epoch;
    return acquire(mirror, mirror->session->current, 0, (char *)first - mirror->base, (char *)end - mirror->base, writes);
}
