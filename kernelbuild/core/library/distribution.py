"""Sorting on a CPU: threads deal a line into buckets, and NumPy's vector sort finishes each.

The public functions here are called through `outlined`. What they do depends on the data, and never on the threads.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, kept_inside, piece, set_element
from kernelbuild.core.library.intrinsics import extern, raw

LONG = 8192
"""A shorter line is not worth dealing."""
MOST_BUCKETS = 256
_BUCKET = 256
"""The elements of an average bucket, until there are the most buckets."""
_PART, _MOST_PARTS = 16384, 32
_SAMPLE, _STRIP = 256, 256
_MOST_COUNTERS = 1 << 16

_SORTS = {
    "float32": ("numpy.dtypes:Float32DType", "int (float *, Py_ssize_t, size_t)"),
    "float64": ("numpy.dtypes:Float64DType", "int (double *, Py_ssize_t, size_t)"),
    "int16": ("numpy.dtypes:Int16DType", "int (int16_t *, Py_ssize_t, size_t)"),
    "int32": ("numpy.dtypes:Int32DType", "int (int32_t *, Py_ssize_t, size_t)"),
    "int64": ("numpy.dtypes:Int64DType", "int (int64_t *, Py_ssize_t, size_t)"),
    "uint16": ("numpy.dtypes:UInt16DType", "int (uint16_t *, Py_ssize_t, size_t)"),
    "uint32": ("numpy.dtypes:UInt32DType", "int (uint32_t *, Py_ssize_t, size_t)"),
    "uint64": ("numpy.dtypes:UInt64DType", "int (uint64_t *, Py_ssize_t, size_t)"),
}


def _numpy_sort(line: Any) -> None:
    location, signature = _SORTS[line.dtype.name]
    extern(location, signature, line, len(line), 0)


def vector_sort(line: Any) -> None:
    """Sort in place. Few processors have vector sorts of narrow types, so those are widened."""
    if line.itemsize >= 4:
        _numpy_sort(line)
    else:
        wide = line.astype(np.float32 if line.dtype.kind == "f" else np.int32)
        _numpy_sort(wide)
        line[:] = wide


def is_sorted(line: Any, in_order: Any = operator.le) -> Any:
    """A NaN counts as out of order."""
    for i in range(1, len(line)):  # noqa: SIM110
        if not in_order(line[i - 1], line[i]):
            return False
    return True


def sample_of(line: Any, size: Any) -> Any:
    """Sorted elements from all over a line, and how many are numbers. The steps vary, lest they meet a period."""
    sample, step = np.empty(size, line.dtype), len(line) // size
    for k in range(size):
        sample[k] = element_at(line, k * step + ((k * k * 40503 & 0xFFFF) * step >> 16))
    vector_sort(sample)
    return sample, int(np.count_nonzero(sample == sample))


def parts_of(length: Any) -> Any:
    """How many parts threads share a line in, and the length of each."""
    parts = min(max(length // (2 * _PART) * 2, 1), _MOST_PARTS)
    return parts, (length + parts - 1) // parts


def _warped(x: Any, is_logarithmic: Any) -> Any:
    """The bits of a positive float grow much as its logarithm does."""
    y = np.float64(x)
    return np.float64(y.view(np.int64)) if is_logarithmic and y == y else y


def even_scale(low: Any) -> Any:
    """The scale that has a bucket for each integer from `low` on."""
    return np.float64(low), np.float64(1), False


def scale_of(line: Any) -> Any:
    """How many buckets to deal a long line into, and their scale: where they start, how many go to a unit, and whether
    the unit is a ratio. One bucket means that dealing would gain nothing, as much of the line would stay together."""
    sample, count = sample_of(line, _SAMPLE)
    buckets, last = min(len(line) // _BUCKET, MOST_BUCKETS), max(count - 1, 0)
    low, high = element_at(sample, last // 100), element_at(sample, last - last // 100)
    # Most of the way from the low end to the high one may hold few elements.
    median = np.float64(element_at(sample, last // 2))
    is_logarithmic = bool(low > 0 and (median - low) * 16 < np.float64(high) - low)

    def warped(k: Any) -> Any:
        return _warped(element_at(sample, k), is_logarithmic)

    origin = _warped(low, is_logarithmic)
    density = buckets / (_warped(high, is_logarithmic) - origin)
    scale, crowd = (origin, density, is_logarithmic), _SAMPLE // 3
    for k in range(count - crowd):
        if (warped(k + crowd) - warped(k)) * density < 1:
            return 1, scale
    return buckets if 0 < density < np.inf else 1, scale


def deal(line: Any, target: Any, item: Any, ends: Any, buckets: Any, scale: Any) -> None:
    """Put `item(i)` in the bucket of `line[i]`, in the order of `i`, and note where each bucket ends."""
    last, (origin, density, is_logarithmic) = np.float64(buckets - 1), scale

    def find(start: Any, found: Any, count: Any, warps: Any) -> None:
        for k in range(count):
            place = (_warped(element_at(line, start + k), warps) - origin) * density
            place = raw("select", place < last, place, last)
            found[k] = raw("select", place > 0, place, np.float64(0)).astype(np.int32)

    def each_bucket(part: Any, use: Any) -> None:
        """The buckets of a strip are found with vectors."""
        for strip in range((length + _STRIP - 1) // _STRIP):
            start, found = part * length + strip * _STRIP, np.empty(_STRIP, np.int32)
            count = min(_STRIP, min((part + 1) * length, len(line)) - start)
            if is_logarithmic:
                find(start, found, count, True)
            else:
                find(start, found, count, False)
            for k in range(count):
                use(part, start + k, int(found[k]))

    def tally(part: Any, i: Any, bucket: Any) -> None:
        set_element(places[part], bucket, element_at(places[part], bucket) + 1)

    def put(part: Any, i: Any, bucket: Any) -> None:
        place = element_at(places[part], bucket)
        set_element(places[part], bucket, place + 1)
        set_element(target, kept_inside(target, place), item(i))

    parts, length = parts_of(len(line))
    places = np.empty((parts, buckets), np.intp)
    for part in range(parts):  # kernelbuild: parallel
        places[part] = 0
        each_bucket(part, tally)
    end = np.intp(0)
    for bucket in range(buckets):
        for part in range(parts):
            count = places[part, bucket]
            places[part, bucket] = end
            end += count
        set_element(ends, bucket, end)
    for part in range(parts):  # kernelbuild: parallel
        each_bucket(part, put)


def bucket_in(target: Any, ends: Any, bucket: Any) -> Any:
    start = int(element_at(ends, bucket - 1)) if bucket else 0
    return piece(target, start, int(element_at(ends, bucket)))


def count_values(line: Any, low: Any, counts: Any) -> None:
    """Add one to `counts[x - low]` for each integer. The difference is right even for those that int64 wraps."""
    for x in line:
        place = kept_inside(counts, x.astype(np.int64) - low)
        set_element(counts, place, element_at(counts, place) + 1)


def _sort_by_counting(line: Any, target: Any) -> Any:
    """Tells whether the integers lie close enough together for that."""
    whole = np.uint64 if line.dtype == np.uint64 else np.int64
    low = whole(line.min())
    span = np.uint64(whole(line.max()) - low)
    if span >= min(len(line) // 4, _MOST_COUNTERS):
        return False
    counts = np.zeros(int(span) + 1, np.intp)
    count_values(line, low.astype(np.int64), counts)
    start = 0
    for place, count in enumerate(counts):
        piece(target, start, start + int(count))[:] = (low + whole(place)).astype(line.dtype)
        start += int(count)
    return True


def _sort_into(line: Any, target: Any, finish: Any) -> None:
    if line.dtype.kind != "f" and len(line) >= 64 and _sort_by_counting(line, target):
        return
    if len(line) >= 64 and is_sorted(line, operator.gt):
        piece(target, 0, len(line))[:] = line[::-1]
        return
    buckets, scale = 1, even_scale(0)
    in_order = len(line) >= 64 and is_sorted(line)
    if len(line) >= LONG and not in_order:
        buckets, scale = scale_of(line)
    if buckets == 1:
        piece(target, 0, len(line))[:] = line
        if not in_order:
            finish(target)
        return
    ends = np.empty(buckets, np.intp)
    deal(line, target, lambda i: element_at(line, i), ends, buckets, scale)
    for bucket in range(buckets):  # kernelbuild: parallel
        own = bucket_in(target, ends, bucket)
        if not is_sorted(own):
            finish(own)


def sort_into(line: Any, target: Any) -> None:
    _sort_into(line, target, vector_sort)


def sort_shorts_into(line: Any, target: Any) -> None:
    """For 16-bit integers. Where NumPy has a vector sort for those, widening them cannot keep up."""
    _sort_into(line, target, _numpy_sort)


def restore_ties(line: Any, target: Any) -> None:
    """Make a sort of floats stable. Only zeros and NaNs can tie and yet differ."""
    zero, missing = int(np.count_nonzero(line < 0)), len(line) - int(np.count_nonzero(line != line))
    if missing == len(line) and (zero >= missing or element_at(target, zero) != 0):
        return
    for x in line:
        if x == 0:
            set_element(target, kept_inside(target, zero), x)
            zero += 1
        elif x != x:
            set_element(target, kept_inside(target, missing), x)
            missing += 1
