"""The cases in programs/, on two ranks, on three, and alone."""

import gzip
import itertools
import pickle
import re

import numpy as np
import pytest

from demitasse.core.threads import usable_cores
from demitasse.paddle.v2.parameters import Parameters

FRONT_ENDS = ["native", "caffe", "v2", "fluid"]
MATCHING = {
    "native": "fit fewer_samples_than_ranks list_of_batches sequences_and_a_sparse_table accumulating_step two_types "
    "buckets cut_messages parameters_that_come_late resume_from_two",
    "caffe": "database picture_list hdf5 memory iter_size callback_on_one_rank resume_from_two",
    "v2": "train fewer_samples_than_ranks sequences_and_a_sparse_table resume_from_two",
    "fluid": "train fewer_samples_than_ranks sequences_and_a_sparse_table with_data_parallel mixing_samples "
    "two_losses resume_from_two data_parallel compiled_data_parallel collective_fleet transpiled transpiled_collective",
}


@pytest.fixture(scope="module")
def folder(shell, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    for launcher in "mpiexec -n 2", "MPI4PY_RC_THREAD_LEVEL=funneled mpiexec -n 3", "":
        shell(f'{launcher} demitasse run "$P/every_case.py"', folder)
    return folder


def results_of(folder, count):
    return [pickle.loads((folder / f"results-{count}-{rank}").read_bytes()) for rank in range(count)]


@pytest.fixture(scope="module")
def alone(folder):
    return results_of(folder, 1)[0]


@pytest.fixture(scope="module", params=[2, 3])
def of(folder, request):
    """Each rank's result of a case."""
    results = results_of(folder, request.param)
    return lambda name: [own[name] for own in results]


@pytest.mark.parametrize("name", [f"{end}.{case}" for end, cases in MATCHING.items() for case in cases.split()])
def test_ranks_match_one_process(name, of, alone):
    """Each rank has other seeds. The optimizers clip and decay, and last batches are uneven."""
    (first, *others), one = of(name), alone[name]
    update = np.linalg.norm(one["after"] - one["before"])
    assert update > 0
    assert np.linalg.norm(first["after"] - one["after"]) <= 1e-4 * update
    assert one["told"].size
    np.testing.assert_allclose(first["told"], one["told"], rtol=1e-4, atol=1e-6)
    for other in others:
        np.testing.assert_array_equal(other["after"], first["after"])
        np.testing.assert_array_equal(other["told"], [] if name.startswith("caffe") else first["told"])  # its log


@pytest.mark.parametrize("end", FRONT_ENDS)
def test_a_resumed_run_has_the_same_bits(end, of):
    whole, again = of(f"{end}.exact_resume")[0]
    np.testing.assert_array_equal(again, whole)


def test_other_ranks_with_the_same_batch_each_finish_the_epoch(of, alone):
    results = of("native.resume_with_another_total")
    assert results[0] == {2: [12, 7], 3: [18, 1]}[len(results)]
    assert alone["native.resume_with_another_total"] == [6, 6, 6, 1]


@pytest.mark.parametrize("end", ["native", "caffe", "fluid"])
def test_each_rank_drops_other_units(end, of):
    for ours, theirs in itertools.combinations(of(f"{end}.dropout_mask"), 2):
        assert 0.25 < np.mean(ours != theirs) < 0.75


def test_each_rank_drops_other_units_in_v2(of):
    reached = of("v2.dropout_reach")
    assert reached[0] == pytest.approx(1 - 0.25 ** len(reached), abs=0.03)


def test_tests_use_the_first_ranks_statistics(of):
    first, *others = of("native.statistics_after_a_test")
    assert all(np.array_equal(other, first) for other in others)


def test_buckets_leave_during_the_backward_pass(of):
    kernels = of("native.buckets")[0]["kernels"]
    assert kernels.count("start_sum") == 3
    assert "product" in kernels[kernels.index("start_sum") : kernels.index("finish_sums")]


def test_sums_do_not_mix_where_only_one_rank_has_a_plan(of):
    for means, given in of("native.two_sums_in_one_ranks_plan"):
        np.testing.assert_allclose(means, given, rtol=1e-6)


def test_ranks_divide_the_cores(of):
    threads = of("native.threads")
    assert set(threads) == {max(1, usable_cores() // len(threads))}


def test_one_process_does_not_import_mpi(of, alone):
    assert all(of("imports MPI"))
    assert not alone["imports MPI"]


def test_no_second_thread_calls_an_mpi_that_does_not_allow_it(of):
    found = of("has a thread for sums")
    assert set(found) == {len(found) == 2}


def test_a_file_that_is_written_twice_is_still_the_first_ranks(of):
    assert set(of("native.written_twice")) == {"0"}


def test_a_file_that_all_ranks_open_gets_the_first_ones_weights(of, folder):
    weights = of("v2.tar")
    with gzip.open(folder / f"v2-{len(weights)}.tar.gz") as file:
        saved = Parameters.from_tar(file)
    np.testing.assert_array_equal(np.concatenate([saved.get(name).ravel() for name in saved.names()]), weights[0])


def test_a_loss_that_is_not_finite_on_one_rank_changes_none(of):
    results = of("native.not_finite")
    for own in results:
        assert re.match(f"NonFiniteError: .*rank {len(results) - 1}: .*the loss holds nan", own["error"])
        assert own["unchanged"]
        np.testing.assert_array_equal(own["after"], results[0]["after"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("native.different_nets", "different nets: rank 0 has ELU 1, where rank 1 has ReLU 1"),
        ("caffe.different_nets", "different nets: rank 0 has parameter 0 (of a), float32 of shape (8, 25), where"),
        ("v2.different_nets", "different nets: rank 0 has model/_hidden.w0"),
        ("fluid.different_nets", "different nets: rank 0 has conv2d_0.b_0"),
        ("native.different_heads", "rank 0 has Variable 0 (of left (Linear)), where rank 1 has Variable 2 (of right"),
        ("native.different_first_heads", "rank 0 has Variable 0 (of left (Linear)), float32 of shape"),
        ("fluid.different_heads", "rank 0 has left.weight, where rank 1 has right.weight"),
        ("native.different_rates", "rank 0 has the learning rate 0.02, where rank 1 has the learning rate 0.2"),
        ("caffe.different_rates", "rank 0 has the learning rate 0.02, where rank 1 has the learning rate 0.2"),
        ("native.different_data", "the ranks were given different data"),
        ("native.out_of_step", "out of step: rank 0 is comparing nets, but rank 1 is beginning a step"),
        ("fluid.dygraph_alone", "wrap the Layer in DataParallel"),
    ],
)
def test_every_rank_is_refused(name, message, of, alone):
    assert alone[name] is None
    for error in of(name):
        assert message in error


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("native.same_batch", "have the same batch"),
        ("native.own_update", "does not combine the ranks' gradients"),
        ("fluid.unwrapped_layer", "is updated by this rank's gradient alone"),
        ("native.own_lists", "the ranks have different data"),
        ("native.own_split", "the ranks have different data"),
        ("native.own_pictures", "the ranks have different data"),
        ("native.own_test_lists", "the ranks have different data"),
        ("v2.own_test_data", "the ranks have different data"),
        ("fluid.own_test_data", "the ranks have different data"),
    ],
)
def test_what_departs_from_one_process_is_warned_of(name, message, of, alone):
    (warning,) = of(name)[0]
    assert message in warning
    assert not alone[name]


def test_an_operator_that_mixes_samples_is_named(of):
    for_training, for_the_test = of("fluid.mixing_samples")[0]["warnings"]
    assert for_training == for_the_test
    assert re.search("cumsum.* needs the whole batch", for_training)
