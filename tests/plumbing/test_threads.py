import multiprocessing
import signal
import threading
import time

import pytest

from empulse_nb.plumbing.arrays import count_threads, in_threads


def squares(n=20):
    return in_threads(lambda k: k * k, range(n), 3)


def test_items_really_run_together():
    meeting = threading.Barrier(3, timeout=20)
    assert sorted(in_threads(lambda _: meeting.wait(), range(3), 3)) == [0, 1, 2]


def test_work_may_share_out_work_itself():
    assert in_threads(squares, range(9), 4) == [[k * k for k in range(n)] for n in range(9)]


@pytest.mark.parametrize("failing", [0, 1, 7])
def test_an_error_in_any_item_drops_the_rest(failing):
    begun = []

    def work(k):
        begun.append(k)
        if k == failing:
            raise ZeroDivisionError
        time.sleep(0.01)

    with pytest.raises(ZeroDivisionError):
        in_threads(work, range(1000), 2)
    assert len(begun) < 500


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_drops_the_rest_and_leaves_no_thread_behind():
    begun = []
    threads_before = threading.active_count()

    def work(k):
        begun.append(k)
        if k == 10:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            in_threads(work, range(1000), 2)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(begun) < 500
    assert threading.active_count() <= threads_before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own():
    expected = squares()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(squares).get(30) == expected
        pool.apply_async(test_items_really_run_together).get(30)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_a_bad_n_jobs_is_named(n_jobs):
    with pytest.raises(ValueError, match="n_jobs="):
        count_threads(n_jobs)
