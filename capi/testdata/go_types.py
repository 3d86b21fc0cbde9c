"""The other half of types_test.go."""

import sys
from collections.abc import Callable

import casement


def refusal(call: Callable[..., object], *arguments: object) -> str:
    try:
        call(*arguments)
    except (ValueError, casement.MismatchError) as error:
        return str(error)
    raise AssertionError(f"{arguments} was accepted")


with casement.Segment(sys.argv[1]) as s:
    orders = s.queue("orders")
    order = orders.pop()
    assert (order["ID"], order["At"], order["Tags"]) == (2**64 - 1, "1970-01-01T00:00:01.000000005Z", {"a": ["é"]})
    assert "field Next.ID" in refusal(orders.push, {"Next": {"ID": -1}})
    assert "Colour" in refusal(orders.push, {"Colour": 1})
    assert "mismatch" in refusal(s.queue, "orders", "json")
    orders.push(order)
    assert s.queue("other").pop() == b"7"

    points = s.topic("points")
    assert points.subscribe("oldest").receive().value == [0.5, -1]
    points.publish([2, 3])

    names = s.map("names")
    assert list(names.items()) == [({"Host": "::1", "Port": 80}, "web")]
    assert "the key" in refusal(names.get, {"Port": 80})
    names[{"Host": "10.0.0.1", "Port": 22}] = "shell"

    squares = s.cache("squares")
    assert dict(squares) == {3: 9}
    assert "the value" in refusal(squares.store, 4, "sixteen")
    squares.store(4, 16, ttl=3600)

    s.queue("bytes", bytes).push(b"a")
    s.queue("str", str).push("é")
    s.queue("json", "json").push({"ID": 1})
    s.map("seen", bytes)["key"] = b"value"
