"""The kernels of attention. They skip masked positions, so padding cannot change their rounding."""

import operator
from collections.abc import Iterator

from rattan.runtime.jit.functions import exp, tanh, tanh_backward
from rattan.runtime.jit.ir import (
    FLOAT,
    FLOATS_IN_A_CACHE_LINE,
    LONG,
    Array,
    Pointer,
    Value,
    Variable,
    constant,
    lanes_for,
    loop,
    maximum,
    multiply_add,
    when,
)

_MASKED = -1e29
# A smaller weight adds nothing to a float32 gradient, and its products would be slow denormals.
_NEGLIGIBLE = 1e-12
_SOFTMAX_LANES = 8


def attend(
    out: Array,
    weights: Array | None,
    queries: Array,
    keys: Array,
    values: Array,
    added: Array,
    factors: Array | None,
    vector: Array | None,
    *,
    heads: int,
    key_size: int,
    value_size: int,
    scale: float,
    is_time_major: bool,
) -> None:
    """out, weights, queries: (time, rows, ...) or (rows, ...). A sentence owns adjacent rows.
    keys, values: (sentences, positions, ...), or the other way round if `is_time_major`
    added: to the scores, (sentences, heads, time * beam, positions); any but the last may be 1
    factors: of the scores, shaped in the same way
    vector: makes the score additive, vector · tanh(query + key), and not a dot product
    """
    rows, positions = out.leading[-1], added.width
    beam = rows / keys.leading[is_time_major]
    stride = keys.leading[1] if is_time_major else constant(1, LONG)
    open_places = Pointer.on_stack(positions + 1, LONG)
    scores = Pointer.on_stack(positions + _SOFTMAX_LANES, FLOAT)
    for row in loop(rows):
        sentence = row / beam
        first = sentence if is_time_major else sentence * keys.leading[1]
        for time in loop(out.rows / rows):
            own, query = time * rows + row, time * beam + row % beam
            count = _list_open(added.at(sentence, 0, query), positions, open_places)
            with when(query.equals(0)):
                # Each head reads a little of every position, which no processor can foresee.
                for index in loop(count):
                    for array, size in (keys, key_size), (values, value_size):
                        for at in loop(heads * size, FLOATS_IN_A_CACHE_LINE):
                            array.row(first + open_places[index] * stride).prefetch(at)
            for place in loop(positions) if weights else ():
                assert weights
                weights.row(own)[place] = constant(0)
            for head in loop(heads):
                asking, of_head = (
                    queries.row(own) + head * key_size,
                    added.at(sentence, head, query),
                )
                for index in loop(count):
                    key = keys.row(first + open_places[index] * stride) + head * key_size
                    score = _score(asking, key, vector, key_size)
                    if factors:
                        score *= factors.at(sentence, head, query)[open_places[index]]
                    scores[index] = multiply_add(score, scale, of_head[open_places[index]])
                share = _softmax(scores, count)
                lanes = lanes_for(value_size, 64)
                for offset in loop(value_size, lanes):
                    at, total = head * value_size + offset, Variable(constant(0, lanes=lanes))
                    for index in loop(count):
                        value = values.row(first + open_places[index] * stride).load(at, lanes)
                        total.value = multiply_add(value, scores[index], total.value)
                    out.row(own)[at] = total.value * share
                for index in loop(count) if weights else ():
                    assert weights
                    weights.row(own)[open_places[index]] += scores[index] * share * (1 / heads)


def attend_backward(
    of_queries: Array,
    of_keys: Array,
    of_values: Array,
    of_vector: Array | None,
    of_out: Array,
    weights: Array,
    queries: Array,
    keys: Array,
    values: Array,
    vector: Array | None,
    *,
    key_size: int,
    value_size: int,
) -> None:
    """The gradients of `attend`, with one head and one row a sentence. Shapes are as there.

    Those of the keys, the values and the vector are added to what their arrays hold.
    """
    positions = weights.width
    of_weights = Pointer.on_stack(positions, FLOAT)
    for row in loop(queries.rows):
        own, query, of_query = weights.row(row), queries.row(row), of_queries.row(row)
        mean = Variable(constant(0))
        for place in _attended(own, positions):
            at, lanes = row * positions + place, lanes_for(value_size)
            of_weights[place] = found = _score(of_out.row(row), values.row(at), None, value_size)
            mean.value = multiply_add(found, own[place], mean.value)
            for column in loop(value_size, lanes):
                _add(of_values.row(at), column, of_out.row(row).load(column, lanes) * own[place])
        lanes = lanes_for(key_size, 16)
        for column in loop(key_size, lanes):
            of_query[column] = constant(0, lanes=lanes)
        for place in _attended(own, positions):
            at, of_score = row * positions + place, own[place] * (of_weights[place] - mean.value)
            for column in loop(key_size, lanes):
                left, right = query.load(column, lanes), keys.row(at).load(column, lanes)
                if vector and of_vector:
                    hidden = tanh(left + right)
                    _add(of_vector.start, column, hidden * of_score)
                    left = right = tanh_backward(vector.start.load(column, lanes), hidden)
                _add(of_query, column, right * of_score)
                _add(of_keys.row(at), column, left * of_score)


def _attended(weights: Pointer, positions: Value) -> Iterator[Value]:
    for place in loop(positions):
        with when(weights[place] > _NEGLIGIBLE):
            yield place


def _add(totals: Pointer, at: Value, addends: Value) -> None:
    totals[at] = totals.load(at, addends.lanes) + addends


def _list_open(mask: Pointer, positions: Value, places: Pointer) -> Value:
    count = Variable(constant(0, LONG))
    for place in loop(positions):
        places[count.value] = place
        count.value += (mask[place] > _MASKED).converted("zext", LONG)
    return count.value


def _score(query: Pointer, key: Pointer, vector: Array | None, size: int) -> Value:
    lanes = lanes_for(size, 32)
    total = Variable(constant(0, lanes=lanes))
    for at in loop(size, lanes):
        left, right = query.load(at, lanes), key.load(at, lanes)
        if vector:
            left, right = tanh(left + right), vector.start.load(at, lanes)
        total.value = multiply_add(left, right, total.value)
    return total.value.reduced(operator.add)


def _softmax(scores: Pointer, count: Value) -> Value:
    """In place, apart from the factor that it returns."""
    lanes = _SOFTMAX_LANES
    scores[count] = constant(_MASKED, lanes=lanes)
    peaks, total = Variable(constant(_MASKED, lanes=lanes)), Variable(constant(0, lanes=lanes))
    for at in loop(count, lanes):
        peaks.value = maximum(peaks.value, scores.load(at, lanes))
    peak = peaks.value.reduced(maximum)
    for at in loop(count, lanes):
        scores[at] = powers = exp(scores.load(at, lanes) - peak)
        total.value += powers
    # The peak alone gives 1, so this changes only a row with no open position.
    return 1 / maximum(total.value.reduced(operator.add), 0.5)


def append(cache: Array, entries: Array, added: Array, *, lanes: int) -> None:
    """Write each row's entries (rows, width) to the last positions that `added` covers.

    cache: (sentences, capacity, width)
    """
    beam = entries.rows / cache.leading[0]
    for row in loop(entries.rows):
        result, own = cache.at(row / beam, added.width - beam + row % beam), entries.row(row)
        for at in loop(entries.width, lanes):
            result[at] = own.load(at, lanes)
