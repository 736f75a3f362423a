"""Sorting and selecting on a CPU: threads deal a line into buckets, and NumPy's vector sort finishes each.

The public functions here are called through `outlined`. What they do depends on the data, and never on the threads.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import element_at, piece, set_element
from kernelbuild.core.library.intrinsics import extern, raw

LONG = 8192
"""A shorter line is not worth dealing."""
MOST_BUCKETS = 256
_BUCKET = 256
"""The elements of an average bucket, until there are the most buckets."""
_PART, _MOST_PARTS = 16384, 32
_SAMPLE, _STRIP = 256, 256
_SHORT_SELECTION = 512
"""In a shorter line, sorting everything is as quick as selecting."""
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


def _sample_of(line: Any, size: Any) -> Any:
    """Sorted elements from all over a line, and how many are numbers. The steps vary, lest they meet a period."""
    sample, step = np.empty(size, line.dtype), len(line) // size
    for k in range(size):
        sample[k] = element_at(line, k * step + ((k * k * 40503 & 0xFFFF) * step >> 16))
    vector_sort(sample)
    return sample, int(np.count_nonzero(sample == sample))


def _parts_of(length: Any) -> Any:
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
    sample, count = _sample_of(line, _SAMPLE)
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
        set_element(target, int(place), item(i))

    parts, length = _parts_of(len(line))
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


def _sort_by_counting(line: Any, target: Any) -> Any:
    """Tells whether the integers lie close enough together for that."""
    whole = np.uint64 if line.dtype == np.uint64 else np.int64
    low = whole(line.min())
    span = np.uint64(whole(line.max()) - low)
    if span >= min(len(line) // 4, _MOST_COUNTERS):
        return False
    counts = np.zeros(int(span) + 1, np.intp)
    for x in line:
        place = int(whole(x) - low)
        set_element(counts, place, element_at(counts, place) + 1)
    start = 0
    for place, count in enumerate(counts):
        piece(target, start, start + int(count))[:] = (low + whole(place)).astype(line.dtype)
        start += int(count)
    return True


def _sort_into(line: Any, target: Any, finish: Any) -> None:
    if line.dtype.kind != "f" and len(line) >= 64 and _sort_by_counting(line, target):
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
    if missing == len(line) and (zero == missing or element_at(target, zero) != 0):
        return
    for x in line:
        if x == 0:
            set_element(target, zero, x)
            zero += 1
        elif x != x:
            set_element(target, missing, x)
            missing += 1


def is_worth_selecting(length: Any, first: Any, last: Any) -> Any:
    return length >= _SHORT_SELECTION and last - first < length // 4


def _pivots(line: Any, first: Any, last: Any) -> Any:
    """Two numbers between which the elements of some ranks lie, unless the sample errs by three deviations."""
    size = 1 << max(len(line).bit_length() * 2 // 3 - 1, 6)
    sample, count = _sample_of(line, size)

    def beyond(rank: Any, direction: Any) -> Any:
        share = np.float64(rank) / len(line)
        place = int((share * size + direction * (3 * np.sqrt(size * share * (1 - share)) + 2)).astype(np.intp))
        return element_at(sample, max(min(place, count - 1), 0)) if count else line.dtype.type(0)

    return beyond(first, -1), beyond(last, 1)


def _in_three(line: Any, start: Any, stop: Any, item: Any, dtype: Any, low: Any, high: Any) -> Any:
    """The items of a strip whose elements are below two pivots, between them, and neither, in three new arrays.

    Vectors do the comparing. Each item is then written to all three arrays, and kept by one.
    """
    is_low, is_middle = np.empty(_STRIP, np.intp), np.empty(_STRIP, np.intp)
    for k in range(stop - start):
        x = element_at(line, start + k)
        is_low[k], is_middle[k] = x < low, (x >= low) & (x <= high)
    lows, middles, highs = np.empty(_STRIP, dtype), np.empty(_STRIP, dtype), np.empty(_STRIP, dtype)
    below, between = 0, 0
    for k in range(stop - start):
        own = item(start + k)
        set_element(lows, below, own)
        set_element(middles, between, own)
        set_element(highs, k - below - between, own)
        below, between = below + int(is_low[k]), between + int(is_middle[k])
    return piece(lows, 0, below), piece(middles, 0, between), piece(highs, 0, stop - start - below - between)


def _put(items: Any, target: Any, start: Any) -> Any:
    """Tells where they end."""
    for k, item in enumerate(items):
        set_element(target, start + k, item)
    return start + len(items)


def deal_around(line: Any, target: Any, item: Any, first: Any, last: Any) -> Any:
    """Deal into three buckets, as `deal` does. Gives the start and end of those that hold ranks `first` to `last`."""
    low, high = _pivots(line, first, last)
    parts, length = _parts_of(len(line))
    places = np.empty((parts, 2), np.intp)
    for part in range(parts):  # kernelbuild: parallel
        below, within = np.intp(0), np.intp(0)
        for i in range(part * length, min((part + 1) * length, len(line))):
            below += element_at(line, i) < low
            within += element_at(line, i) <= high
        places[part, 0], places[part, 1] = below, within
    left, right = 0, 0
    for part in range(parts):
        below, within = places[part, 0], places[part, 1]
        places[part, 0], places[part, 1] = left, right
        left, right = left + int(below), right + int(within)
    for part in range(parts):  # kernelbuild: parallel
        lower = int(places[part, 0])
        middle, upper = left + int(places[part, 1]) - lower, right + part * length - int(places[part, 1])
        for strip in range((length + _STRIP - 1) // _STRIP):
            start = part * length + strip * _STRIP
            stop = max(min(start + _STRIP, (part + 1) * length, len(line)), start)
            lows, middles, highs = _in_three(line, start, stop, item, target.dtype, low, high)
            lower, middle, upper = _put(lows, target, lower), _put(middles, target, middle), _put(highs, target, upper)
    return _covering(len(line), left, right, first, last)


def _covering(length: Any, left: Any, right: Any, first: Any, last: Any) -> Any:
    """The nearest of 0, `left`, `right` and `length` on each side of some ranks."""
    start = 0 if first < left else left
    end = length if last >= right else right
    return (right if first >= right else start), (left if last < left else end)


def select_into(line: Any, target: Any, first: Any, last: Any) -> None:
    """Permute a line so that positions `first` to `last` are as in sorted order."""
    start, end = 0, len(line)
    if is_worth_selecting(len(line), first, last):
        start, end = deal_around(line, target, lambda i: element_at(line, i), first, last)
    else:
        piece(target, 0, len(line))[:] = line
    vector_sort(piece(target, start, end))


def _slide(line: Any, start: Any, end: Any, by: Any) -> Any:
    """Move a range, whose order does not matter, into the free places after it. Tells where it then ends."""
    count = min(by, end - start)
    moved = np.empty(_STRIP, line.dtype)
    _put(piece(line, start, start + count), moved, 0)
    _put(piece(moved, 0, count), line, end + by - count)
    return end + by


def select_in_place(line: Any, first: Any, last: Any) -> None:
    """As `select_into`, on one thread and with no second array."""
    start, end = 0, len(line)
    if is_worth_selecting(len(line), first, last):
        low, high = _pivots(line, first, last)
        left = right = 0
        for strip in range((len(line) + _STRIP - 1) // _STRIP):
            seen, stop = strip * _STRIP, min((strip + 1) * _STRIP, len(line))
            lows, middles, highs = _in_three(line, seen, stop, lambda i: element_at(line, i), line.dtype, low, high)
            _put(highs, line, _slide(line, right, seen, len(lows) + len(middles)))
            right = _put(middles, line, _slide(line, left, right, len(lows)))
            left = _put(lows, line, left)
        start, end = _covering(len(line), left, right, first, last)
    vector_sort(piece(line, start, end))
