/* What load.c reads. */

KB_EXPORT int quota(void) { return quota_cores(); }
KB_EXPORT int busy_milliseconds(void) { return (int)(time_of_all() / KB_MILLISECONDS); }
