"""What each way of installing the package must be able to do, outside the checkout and with nothing else installed."""

import asyncio
import multiprocessing
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import casement


def work(jobs, counts):
    def drain():
        for m in jobs:
            with m:
                counts.incr("sum", m.value["n"])

    with ThreadPoolExecutor(4) as pool:
        for thread in [pool.submit(drain) for _ in range(4)]:
            thread.result()


async def produce(jobs):
    for n in range(2000):
        await jobs.apush({"n": n, "padding": "x" * n})
    jobs.close_send()


if __name__ == "__main__":
    with casement.Segment("./segment", size=16 << 20) as s:
        casement.remove(s.name)
        jobs, counts = s.queue("jobs", "json", limit=100), s.map("counts", int)
        workers = [multiprocessing.get_context(way).Process(target=work, args=[jobs, counts]) for way in ("fork", "spawn")]
        for worker in workers:
            worker.start()
        asyncio.run(produce(jobs))
        for worker in workers:
            worker.join()
        assert [worker.exitcode for worker in workers] == [0, 0]
        assert dict(counts) == {"sum": sum(range(2000))}
    assert not sysconfig.get_config_var("Py_GIL_DISABLED") or not sys._is_gil_enabled()
