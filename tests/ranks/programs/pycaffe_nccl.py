"""Starts a process for each solver, and joins them, as scripts for several GPUs do."""

import multiprocessing
import sys

import caffe


def solve(uid, rank):
    caffe.set_solver_count(2)
    caffe.set_solver_rank(rank)
    caffe.set_multiprocess(True)
    solver = caffe.SGDSolver(sys.argv[1])
    nccl = caffe.NCCL(solver, uid)
    nccl.bcast()
    solver.add_callback(nccl)
    if solver.param.layer_wise_reduce:
        solver.net.after_backward(nccl)
    solver.step(solver.param.max_iter)


if __name__ == "__main__":
    assert caffe.has_nccl()
    uid = caffe.NCCL.new_uid()
    processes = [multiprocessing.Process(target=solve, args=(uid, rank), daemon=True) for rank in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
