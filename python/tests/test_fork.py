import multiprocessing
import subprocess

import casement


def test_fork_before_the_first_open_works(s, start):
    s.queue("q", str)
    child = start("""
        import multiprocessing

        def work(i):
            q = casement.Segment(NAME).queue("q")
            for _ in range(3000):  # enough for Go to collect garbage
                q.push(str(i) * 5000)
                q.pop()
            return i

        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, range(2)))
    """)
    assert child.communicate()[0] == "[0, 1]\n"


def test_forked_child_is_told_to_use_spawn(s, start):
    s.queue("q", bytes).push(bytes(1 << 20))
    child = start("""
        with casement.Segment(NAME) as s:
            q = s.queue("q")
            m = q.receive()
            if os.fork() == 0:
                for call in q.receive, q.pop, m.ack, lambda: m.value, lambda: m.buffer, lambda: casement.Segment(NAME):
                    try:
                        call()
                    except casement.ForkError as error:
                        print("spawn" in str(error), end=" ")
                m.close()
                sys.exit()  # through the with block and the finalizers
            print(os.wait()[1], len(m.value))
            m.ack()
    """)
    assert child.communicate()[0] == "True " * 6 + f"0 {1 << 20}\n"
    assert len(s.queue("q")) == 0


def reply(name):
    casement.Segment(name).queue("q").push("from the child")


def test_spawn_works(s):
    q = s.queue("q", str)
    child = multiprocessing.get_context("spawn").Process(target=reply, args=[s.name])
    child.start()
    assert q.pop() == "from the child"
    child.join()
    assert child.exitcode == 0


def test_subprocess_works_and_gets_no_descriptor(s):
    listing = subprocess.check_output(["ls", "-l", "/proc/self/fd"], close_fds=False, preexec_fn=lambda: None, text=True)
    assert "pipe:" in listing
    assert s.name not in listing
