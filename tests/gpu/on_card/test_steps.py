"""A training step on the card: its results, its graph, its checks and its memory."""

import gc
import multiprocessing
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from agreement import assert_close, random_array

import demitasse as dm
from demitasse import nn, ops, optim
from demitasse.backends.cuda import compiling, engines, recording

GENERATOR = np.random.default_rng(0)
X, LABELS = random_array(GENERATOR, 4, 3, 6, 6), np.arange(4)


def trainer():
    dm.seed(0)
    first = nn.Conv2d(8, 3, padding=1, bias=False), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.2)
    model = nn.Sequential(*first, nn.Conv2d(8, 3), nn.MaxPool2d(2), nn.Conv2d(4, 1), nn.Flatten(), nn.Linear(4))
    return dm.Trainer(model, nn.cross_entropy, optim.SGD(optim.cosine_decay(0.02, 10), momentum=0.9))


def state_of(trained):
    return np.concatenate([v.numpy().ravel() for v in trained.model.named_variables().values() if v.dtype.kind == "f"])


def after(steps, trained=None):
    trained = trained or trainer()
    for _ in range(steps):
        trained.step(X, LABELS)
    return trained


def test_training_follows_the_cpu_and_may_change_devices_at_any_step():
    on_card, by_turns = after(6), after(2)
    dm.set_device("cpu")
    on_cpu = after(6)
    after(2, by_turns)
    dm.set_device("cuda")
    after(2, by_turns)
    assert_close(state_of(on_card), state_of(on_cpu), 1e-4)
    assert_close(state_of(by_turns), state_of(on_cpu), 1e-4)


def test_a_step_is_one_graph_and_only_its_flags_and_loss_come_back(counts):
    trained = after(3)
    before = counts.copy()
    trained.step(X, LABELS)
    news = counts - before
    assert (news["replays"], news["launches"], news["cupy"], news["captures"]) == (1, 0, 0, 0)
    assert news["uploaded"] <= X.nbytes + LABELS.nbytes + 8
    assert news["downloaded"] < 100
    assert [kernel.name for kernel in trained._step.plan.kernels].count("join") == 3  # one for each weight gradient


def test_the_stand_in_notices_a_side_stream_that_is_not_waited_for(counts, monkeypatch):
    follow = recording.Streams.follow
    monkeypatch.setattr(recording.Streams, "follow", lambda self, lane, other: lane and follow(self, lane, other))
    with pytest.raises(RuntimeError, match="Unjoined"):
        after(3)


def test_a_large_batch_goes_through_pinned_memory_and_may_change_at_once(counts):
    batch, double, before = np.zeros(1 << 15, np.float32), dm.compile(lambda x: 2 * x), counts["pinned"]
    results = []
    for number in range(3):
        batch[:] = number
        results.append(double(batch))
    assert [y.numpy().mean() for y in results] == [0, 2, 4]
    assert counts["pinned"] - before == 3


def test_a_host_that_runs_ahead_of_the_card_pins_only_a_few_batches(counts):
    batch, double, before = np.zeros(1 << 15, np.float32), dm.compile(lambda x: 2 * x), counts.copy()
    for _ in range(40):
        double(batch)
    news = counts - before
    assert news["pinned"] == 40 and news["unpinned"] > 30


@pytest.mark.parametrize("steps", [0, 3], ids=["launched", "replayed"])
@pytest.mark.parametrize(
    ("x", "labels", "error", "message"),
    [(X, LABELS + 1, dm.RangeError, "label 4"), (X * np.nan, LABELS, dm.NonFiniteError, "the loss")],
    ids=["label", "nan"],
)
def test_bad_input_raises_and_changes_nothing(steps, x, labels, error, message):
    dm.set_deterministic()
    spoilt, clean = after(steps), after(steps + 1)
    with pytest.raises(error, match=message):
        spoilt.step(x, labels)
    np.testing.assert_array_equal(state_of(after(1, spoilt)), state_of(clean))


def test_a_deterministic_run_resumes_with_the_same_bits(tmp_path):
    dm.set_precision("tf32")
    dm.set_deterministic()
    after(3).save_checkpoint(tmp_path / "saved")
    resumed = trainer()
    resumed.load_checkpoint(tmp_path / "saved")
    np.testing.assert_array_equal(state_of(after(3, resumed)), state_of(after(6)))


def test_training_in_bf16_keeps_float32_weights():
    exact = state_of(after(3))
    dm.set_precision("bf16")
    rounded = state_of(after(3))
    assert rounded.dtype == np.float32 and (rounded.view(np.uint32) & 0xFFFF).any()
    assert 0 < np.abs(rounded - exact).max() < 0.03


def test_a_tensor_keeps_its_values_and_a_view_follows_and_steers():
    weight = dm.Variable(np.ones((2, 3), np.float32))
    double = dm.compile(lambda: weight.assign(2 * weight))
    double()
    earlier = weight.value
    double()
    view = weight.view()
    view[0] = 10
    double()
    assert (earlier.numpy() == 2).all()
    assert view.tolist() == [[20] * 3, [8] * 3]


def test_threads_share_the_card():
    dm.set_deterministic()
    expected, start = state_of(after(4)), threading.Barrier(2)

    def train(trained):
        start.wait()
        return dm.backends.current(), state_of(after(3, trained))

    with ThreadPoolExecutor(2) as pool:
        for kernels, state in pool.map(train, [after(1), after(1)]):
            assert kernels == "cuda"
            np.testing.assert_array_equal(state, expected)


@pytest.mark.parametrize("compiled", [False, True])
def test_running_out_of_memory_names_the_sizes_and_leaves_the_process_usable(compiled):
    def outer(x):
        return ops.argsort(x[:, None] @ x[None], 1)

    with pytest.raises(dm.LimitError, match=r"needs [\d,]+ MiB of GPU memory, but the .* has [\d,]+ of [\d,]+ MiB"):
        (dm.compile(outer) if compiled else outer)(dm.tensor(np.ones(1 << 19, np.float32)))
    assert np.isfinite(state_of(after(1))).all()


@pytest.fixture
def leave_room(counts, monkeypatch):
    """Takes the bytes that are to be free."""
    gc.collect()
    dm.backends.devices.opened(0).idle_arenas.clear()
    return lambda size: monkeypatch.setattr("card.TOTAL_BYTES", counts["bytes"] + size)


def test_a_smaller_batch_fits_after_a_work_space_has_left_no_room_for_the_weights(leave_room):
    weight = dm.Variable(np.ones((512, 512), np.float32))  # 1 MiB
    function = dm.compile(lambda x: (x @ weight).sum())
    leave_room(5 << 19)
    with pytest.raises(dm.LimitError):
        function(np.ones((512, 512), np.float32))  # it and the product take 2 MiB
    assert function(np.ones((2, 512), np.float32)).item() == 2 * 512 * 512


def test_an_idle_work_space_makes_way(leave_room):
    x = np.ones((512, 512), np.float32)
    leave_room(5 << 19)
    assert dm.compile(lambda x: (x @ x).sum())(x).item() == 512**3
    assert dm.Variable(x).value.numpy().all()


def test_a_reference_that_exhausts_the_card_says_so_too(counts, monkeypatch):
    x = ops.exp(np.zeros(1 << 12, np.float32))
    with (
        monkeypatch.context() as patch,
        pytest.raises(dm.LimitError, match=r"an op needs more .* 16,384 bytes.* MiB free"),
    ):
        patch.setattr("card.TOTAL_BYTES", 0)
        ops.exp(x)
    assert ops.log(x).tolist()[-1] == 0


def test_a_forked_child_is_told_why_it_cannot_use_the_card():
    def child():
        try:
            ops.exp(X)
        except dm.ArgumentError as error:
            theirs.send(str(error))

    ops.exp(X)
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=child)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        process.start()
    process.join()
    assert ours.poll() and "'spawn'" in ours.recv()


def test_kernels_and_engines_are_kept_on_disk_and_made_again_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CACHE", str(tmp_path))
    monkeypatch.setattr(engines, "_FEWEST_TIMED", 0)
    work = []
    for module, name in (compiling, "compiled"), (engines, "_milliseconds"):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real, name=name: work.append(name) or real(*given))

    def as_in_a_new_process():
        monkeypatch.setattr(compiling, "_loaded", {})
        engines.engine_for.cache_clear()
        work.clear()
        y = dm.compile(lambda x: ops.relu(ops.conv(x, np.ones((2, 3, 1, 1), np.float32))))(X)
        assert_close(y, np.maximum(X.sum(1, keepdims=True), 0).repeat(2, 1))
        return set(work)

    assert as_in_a_new_process() == {"compiled", "_milliseconds"}
    assert as_in_a_new_process() == set()
    for path in (tmp_path / "cuda").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert as_in_a_new_process() == {"compiled", "_milliseconds"}
    assert as_in_a_new_process() == set()


@pytest.mark.parametrize(
    ("precision", "tuned", "deterministic", "chosen"),
    [
        ("tf32", True, False, "tiled"),
        ("tf32", False, False, "atomic"),
        ("fp32", True, False, "plain"),
        ("tf32", False, True, "tiled"),
    ],
)
def test_the_fastest_engine_that_the_settings_allow_is_chosen(counts, precision, tuned, deterministic, chosen):
    shapes = (8, 16, 16, 16), (16, 16, 3, 3), (8, 16, 16, 16)
    problem = engines.Problem("conv_fprop", shapes, (1, 1), (1, 1), (1, 1), precision, deterministic)
    assert engines.engine_for(dm.backends.devices.opened(0), problem, tuned).name == chosen


def test_the_memory_for_timing_engines_goes_back_to_the_card(counts):
    import card

    shapes = (9, 16, 16, 16), (16, 16, 3, 3), (9, 16, 16, 16)
    problem, before = engines.Problem("conv_fprop", shapes, (1, 1), (1, 1), (1, 1), "tf32", False), counts["time"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines.cache, "read", lambda key: None)
        engines.engine_for(dm.backends.devices.opened(0), problem, True)
    assert counts["time"] > before and card.idle_bytes() == 0
