/* Keeps the host's and the devices' copies of an array coherent. Bytes move only when a place needs what it lacks. */

enum { ELEMENT_BYTES = 64 << 10 /* that cross in the time that one element takes */, MOST_TOUCHES = 512, LANDING_BYTES = 4 << 20 };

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
    free(mirror->seen), free(mirror->shadow), free(mirror->segments), free(mirror);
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

/* Said of an argument before any of it moves. */
int kb_may_write(kb_owner *owner) {
    kb_mirror *mirror = owner->mirror;
    if (mirror->seen || !mirror->bytes || (mirror->seen = malloc((size_t)mirror->bytes))) return 0;
    return out_of_host_memory(mirror->session, mirror->bytes);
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

/* The first offset from `at` on where the elements of two copies differ, or where they agree; or else `end`. */
static int64_t find_change(const char *a, const char *b, int64_t at, int64_t end, int grain, _Bool differ) {
#define SKIP(size) \
    while (at < end && !memcmp(a + at, b + at, size) == differ) at += size
    if (grain == 8) SKIP(8);
    else if (grain == 4) SKIP(4);
    else if (grain == 2) SKIP(2);
    else SKIP(1);
#undef SKIP
    return at;
}

/* A view as a smaller type may have left a range that splits an element. */
static int grain_of(const kb_mirror *mirror, int64_t first, int64_t end) {
    return 1 << __builtin_ctzll((uint64_t)(mirror->grain | first | end));
}

static int copy_range(kb_mirror *mirror, int device, int queue, int64_t first, int64_t end, char *host, _Bool upload) {
    kb_session *session = mirror->session;
    int code = kb_driver.copy(&session->devices[device], queue, mirror->blocks[device]->handle,
                              mirror->shifts[device] + first, host, end - first, upload);
    return refused(session, code, upload ? "copy an array to the device" : "copy an array from the device", 0);
}

/* To an argument of the host's. */
static int download_changes(kb_mirror *mirror, int device, int queue, int64_t first, int64_t end) {
    int64_t room = end - first < LANDING_BYTES ? end - first : LANDING_BYTES;
    char *landing = malloc((size_t)room);
    if (!landing) return out_of_host_memory(mirror->session, room);
    int failed = 0, grain = grain_of(mirror, first, end);
    for (; first < end && !failed; first += room) {
        int64_t bytes = end - first < room ? end - first : room;
        char *seen = mirror->seen + first;
        failed = copy_range(mirror, device, queue, first, first + bytes, landing, 0);
        for (int64_t at = 0, stop; !failed && (at = find_change(landing, seen, at, bytes, grain, 1)) < bytes; at = stop) {
            stop = find_change(landing, seen, at, bytes, grain, 0);
            memcpy(mirror->base + first + at, landing + at, (size_t)(stop - at));
            memcpy(seen + at, landing + at, (size_t)(stop - at));
        }
    }
    free(landing);
    return failed;
}

/* To an argument of the device's. */
static int upload_changes(kb_mirror *mirror, int queue, int64_t first, int64_t end) {
    char *host = mirror->shadow, *seen = mirror->seen;
    int grain = grain_of(mirror, first, end);
    for (int64_t at = first, stop; (at = find_change(host, seen, at, end, grain, 1)) < end; at = stop) {
        stop = find_change(host, seen, at, end, grain, 0);
        if (copy_range(mirror, 0, queue, at, stop, host + at, 1)) return 1;
        memcpy(seen + at, host + at, (size_t)(stop - at));
    }
    /* Like a copy, this must leave nothing pending on the queue, even if it had nothing to send. */
    return refused(mirror->session, kb_driver.wait(&mirror->session->devices[0], queue), "run a kernel", 0);
}

static int download(kb_mirror *mirror, int device, int64_t first, int64_t end) {
    kb_session *session = mirror->session;
    kb_block *block = mirror->blocks[device];
    if (mirror->borrowed.bytes && !mirror->shadow) {
        if (!(mirror->shadow = malloc((size_t)mirror->bytes))) return out_of_host_memory(session, mirror->bytes);
        mirror->delta = (intptr_t)mirror->shadow - (intptr_t)mirror->base;
    }
    int queue = block->writer ? __builtin_ctz(block->writer) : 0;
    session->on[device].busy &= ~(1u << queue);
    if (mirror->home == KB_HOST) return download_changes(mirror, device, queue, first, end);
    char *host = mirror->base + first + mirror->delta;
    if (copy_range(mirror, device, queue, first, end, host, 0)) return 1;
    if (mirror->seen && device == mirror->home) memcpy(mirror->seen + first, host, (size_t)(end - first));
    return 0;
}

static int upload(kb_mirror *mirror, int device, int queue, int64_t first, const kb_segment *segment) {
    char *host = mirror->base + first + mirror->delta;
    if (mirror->seen && device == mirror->home) return upload_changes(mirror, queue, first, segment->end);
    if (mirror->seen && mirror->home == KB_HOST) {
        /* Every device must start from the same bytes, whatever another thread has written since the first got them. */
        if (segment->holders == 1u << KB_HOST) memcpy(mirror->seen + first, host, (size_t)(segment->end - first));
        host = mirror->seen + first;
    }
    return copy_range(mirror, device, queue, first, segment->end, host, 1);
}

static int copy_across(kb_mirror *mirror, int device, int queue, int source, int64_t first, int64_t end) {
    kb_session *session = mirror->session;
    if (wait_for(session, source, mirror->blocks[source]->writer)) return 1;
    int code = kb_driver.copy_across(&session->devices[device], queue, mirror->blocks[device]->handle,
                                     mirror->shifts[device] + first, &session->devices[source],
                                     mirror->blocks[source]->handle, mirror->shifts[source] + first, end - first);
    return refused(session, code, "copy an array to the device", 0);
}

static int transfer(kb_mirror *mirror, kb_segment *segment, int64_t first, int place, int queue) {
    kb_session *session = mirror->session;
    /* Only the host can tell what has changed in an argument of the device's. */
    _Bool on_host = segment->holders >> KB_HOST, compared = mirror->seen && mirror->home != KB_HOST;
    _Bool across = !on_host && place != KB_HOST && kb_driver.copy_across && !compared;
    int source = __builtin_ctz(segment->holders);
    if (!on_host && settle(session, source)) return 1;
    if (!on_host && !across) {
        if (download(mirror, source, first, segment->end)) return 1;
        segment->holders |= 1u << KB_HOST;
    }
    if (place == KB_HOST) return 0;
    kb_block *block = mirror->blocks[place];
    if (use_block(session, place, block, queue, 1)) return 1;
    int failed = across ? copy_across(mirror, place, queue, source, first, segment->end)
                        : upload(mirror, place, queue, first, segment);
    segment->holders |= failed ? 0 : 1u << place;
    block->users = block->writer = 0;
    return failed;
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

void *kb_take(kb_owner *owner, void *address, _Bool writes) {
    kb_mirror *mirror = owner ? owner->mirror : 0;
    if (!mirror) return address;
    mirror->touches = MOST_TOUCHES;
    return mirror->direct > writes ? (char *)address + mirror->delta : kb_touch(mirror, address, 0, writes);
}

int kb_declare(kb_owner *owner, void *first, void *end, _Bool writes) {
    kb_mirror *mirror = owner ? owner->mirror : 0;
    if (!mirror) return 0;
    mirror->declared = mirror->session->epoch;
    return acquire(mirror, mirror->session->current, 0, (char *)first - mirror->base, (char *)end - mirror->base, writes);
}
