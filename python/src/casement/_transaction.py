"""Transactions."""

import time
from collections.abc import Callable
from types import CoroutineType
from typing import Any, TypeVar, cast

from ._errors import RunAgain
from ._forms import milliseconds
from ._handle import Container, Local, Resource
from ._library import AGAIN, TIMEOUT, Call, check, lib, new_handle, word
from ._map import Map, copy_out
from ._message import Delivery
from ._queue import Queue
from ._topic import Subscription, Topic
from ._waiting import deadline_of, mode_of, take_turns

Result = TypeVar("Result")


class _Handle(Local, Resource):
    """The library's transaction, which lasts for all the runs."""


class Transaction(Local):
    """One run of a function that Segment.transact has called.

    It sees the segment as at one instant, with its own changes on top. It takes the maps, queues and topics of that Segment.
    """

    def __init__(self, handle: _Handle) -> None:
        self._handle: _Handle | None = handle
        self._is_doomed = False
        self._used: dict[int, Resource] = {}
        self._acked: list[Delivery] = []

    def _call(self, call: Call, *arguments: object) -> int:
        if self._handle is None:
            raise ValueError("the transaction's function has returned")
        status = self._handle._call(call, *arguments)
        self._is_doomed |= status == AGAIN
        return status

    def _use(self, thing: Container | Subscription, kind: type) -> object:
        """Returns the handle of an object, and keeps the object open until the run has ended."""
        _require(thing, kind)
        thing._attach()
        self._used[id(thing)] = thing
        return thing._word

    def _end(self, status: int) -> None:
        """Takes the final status of the commit."""
        check(status)
        for delivery in self._acked:
            delivery._is_committed = True

    def get(self, map: Map, key: Any, default: Any = None) -> Any:
        """Returns a key's value."""
        handle, data = self._use(map, Map), map._encode_key(key)
        value = copy_out(self._call, lib.casement_tx_load, handle, data, word(len(data)))
        return default if value is None else map._decode(value)

    def set(self, map: Map, key: Any, value: Any) -> None:
        """Sets a key's value."""
        handle, key_data, data = self._use(map, Map), map._encode_key(key), map._encode(value)
        check(self._call(lib.casement_tx_store, handle, key_data, word(len(key_data)), data, word(len(data))))

    def delete(self, map: Map, key: Any) -> None:
        """Deletes a key, if it is there."""
        handle, data = self._use(map, Map), map._encode_key(key)
        check(self._call(lib.casement_tx_delete, handle, data, word(len(data))))

    def push(self, queue: Queue, value: Any, *, delay: float = 0) -> None:
        """Adds a message, to be delivered after delay seconds."""
        handle, data = self._use(queue, Queue), queue._encode(value)
        check(self._call(lib.casement_tx_push, handle, data, word(len(data)), word(milliseconds("delay", delay))))

    def publish(self, topic: Topic, value: Any) -> None:
        """Adds a message."""
        handle, data = self._use(topic, Topic), topic._encode(value)
        check(self._call(lib.casement_tx_push, handle, data, word(len(data)), word(0)))

    def ack(self, delivery: Delivery) -> None:
        """Removes a message from its queue."""
        _require(delivery, Delivery)
        check(self._call(lib.casement_tx_ack, delivery._handle()))
        self._acked.append(delivery)

    def commit(self, subscription: Subscription) -> None:
        """Marks a named subscription's last message as done. If the transaction fails, that message is received again."""
        check(self._call(lib.casement_tx_ack, self._use(subscription, Subscription)))


def _require(thing: object, kind: type) -> None:
    if not isinstance(thing, kind):
        raise TypeError(f"expected a casement.{kind.__name__}, and not {type(thing).__name__}")


def _run(handle: _Handle, function: Callable[[Transaction], Result]) -> tuple[Result, Transaction]:
    """Calls the function once. The result of a run that met a conflict means nothing, and its commit gives AGAIN."""
    tx = Transaction(handle)
    try:
        result = function(tx)
    except (Exception, RunAgain):
        if not tx._is_doomed:
            raise
        result = cast("Result", None)
    finally:
        tx._handle = None
    if isinstance(result, CoroutineType):
        result.close()
        raise TypeError("a transaction's function cannot be async: await before the transaction, or after it")
    return result, tx


def transact(segment: Resource, function: Callable[[Transaction], Result], timeout: float | None) -> Result:
    """Is Segment.transact."""
    commit, deadline = (lib.casement_commit, word(mode_of(timeout))), deadline_of(timeout)
    with _Handle(new_handle(segment._call, lib.casement_begin), segment) as handle:
        while True:
            result, tx = _run(handle, function)
            status = handle._go_on(handle._call(*commit), max(deadline - time.monotonic(), 0), *commit)
            if status != AGAIN:
                tx._end(status)
                return result


async def atransact(segment: Resource, function: Callable[[Transaction], Result], timeout: float | None) -> Result:
    """Is Segment.atransact. No other task runs between a run and its commit."""
    commit, deadline = (lib.casement_commit, word(mode_of(timeout))), deadline_of(timeout)
    await take_turns()
    with _Handle(new_handle(segment._call, lib.casement_begin), segment) as handle:
        while True:
            result, tx = _run(handle, function)
            status = handle._call(*commit)
            if status == TIMEOUT:
                status = await handle._await(max(deadline - time.monotonic(), 0), *commit)
            if status != AGAIN:
                tx._end(status)
                return result
