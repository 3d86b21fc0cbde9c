"""A web application whose workers share a cache, a rate limiter and a queue of jobs. main.go does the jobs.

GET  /page/NAME   a page, which one worker renders and all then serve from the cache
POST /jobs/ID     a text whose words are to be counted; to post an ID again changes nothing
GET  /jobs/ID     the count, once it is there
"""

import json
import os
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any

import casement

REQUESTS_PER_MINUTE = int(os.environ.get("REQUESTS_PER_MINUTE", "600"))
LONGEST_TEXT = 1 << 20

# With --preload these are opened once, and each worker attaches again after its fork.
segment = casement.Segment(os.environ.get("SEGMENT", "web"), size=1 << 30)
pages = segment.cache("pages", type=str, max_bytes=64 << 20)
requests = segment.cache("requests", type=int, max_bytes=8 << 20)
totals = segment.map("totals", type=int)
jobs = segment.queue("jobs", type="json", limit=10_000)
states = segment.map("states", type="json")


def render(name: str) -> str:
    time.sleep(0.05)  # as a database would take
    return f"{name}: rendering {totals.incr('renderings')}"


def submit(job: str, text: str) -> None:
    """A worker that is killed here leaves both the state and the job, or neither. So the client can post it again."""

    def submit_once(tx: casement.Transaction) -> None:
        if tx.get(states, job) is None:
            tx.set(states, job, {"Done": False})
            tx.push(jobs, {"ID": job, "Text": text})

    segment.transact(submit_once, timeout=1)


def respond(request: dict[str, Any]) -> tuple[HTTPStatus, str]:
    if requests.incr(request.get("REMOTE_ADDR", ""), ttl=60) > REQUESTS_PER_MINUTE:
        return HTTPStatus.TOO_MANY_REQUESTS, "try again in a minute"
    folder, _, name = request["PATH_INFO"].rpartition("/")
    route = request["REQUEST_METHOD"], folder
    if route == ("GET", "/page"):
        return HTTPStatus.OK, pages.get_or_compute(name, lambda: render(name), ttl=600)
    if route == ("POST", "/jobs"):
        text = request["wsgi.input"].read(LONGEST_TEXT + 1)
        if len(text) > LONGEST_TEXT:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the text is too long"
        submit(name, text.decode(errors="replace"))
        return HTTPStatus.ACCEPTED, "accepted"
    if route == ("GET", "/jobs") and (state := states.get(name)):
        return HTTPStatus.OK, json.dumps(state)
    return HTTPStatus.NOT_FOUND, "not found"


def application(request: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
    try:
        status, text = respond(request)
    except TimeoutError:
        status, text = HTTPStatus.SERVICE_UNAVAILABLE, "too many jobs are waiting"
    body = text.encode() + b"\n"
    start_response(f"{status.value} {status.phrase}", [("Content-Type", "text/plain"), ("Content-Length", str(len(body)))])
    return [body]
