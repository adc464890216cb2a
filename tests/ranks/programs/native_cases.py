import time
from pathlib import Path
from unittest import mock

import numpy as np
from kit import BATCH, COUNT, LABELS, PICTURES, RANK, SENTENCES, TESTED, case, error_of, flat, trained, warnings_of

import demitasse as dm
from demitasse import data, nn, ops, optim
from demitasse.io.atomic import write_atomically
from demitasse.ranks import joining, wire
from demitasse.ranks.collectives import combined

OWN = BATCH // COUNT


def sgd():
    """Clipping each rank's gradient, or decaying on each, would give other weights."""
    return optim.SGD(0.2, momentum=0.9, weight_decay=0.05, clip=optim.ClipByGlobalNorm(0.3))


def trainer_of(*middle, optimizer=sgd):
    dm.seed(RANK)
    model = nn.Sequential(nn.Conv2d(4, 3), *middle, nn.Tanh(), nn.Flatten(), nn.Linear(3)).build((1, 1, 6, 6))
    return dm.Trainer(model, nn.cross_entropy, optimizer())


def pictures(count=None):
    return data.arrays(PICTURES[:count], LABELS[:count]).shuffle().random_flip().batch(OWN)


def own_batch():
    return PICTURES[RANK:BATCH:COUNT], LABELS[RANK:BATCH:COUNT]


def fitted(trainer, train, test=None):
    def fit():
        steps = []
        ends = trainer.fit(train, 2, test=test, on_event=steps.append)
        told = [(event.loss, event.samples) for event in steps if isinstance(event, dm.train.StepEnd)]
        return told + [(end.loss, *end.test.values()) for end in ends]

    return trained(trainer.model.parameters, fit)


@case
def fit():
    return fitted(trainer_of(), pictures(), data.arrays(PICTURES[:TESTED], LABELS[:TESTED]).batch(4))


@case
def fewer_samples_than_ranks():
    return fitted(trainer_of(), pictures(BATCH + 1), data.arrays(PICTURES[:2], LABELS[:2]).batch(4))


@case
def list_of_batches():
    batches = [(PICTURES[start : start + OWN], LABELS[start : start + OWN]) for start in range(0, len(LABELS), OWN)]
    return fitted(trainer_of(), batches, batches)


@case
def sequences_and_a_sparse_table():
    dm.seed(RANK)
    model = nn.Sequential(nn.Embedding(20, 4, sparse=True), nn.LSTM(4), nn.SequencePool("max"), nn.Linear(3))
    model(dm.Ragged.of(SENTENCES))
    trainer = dm.Trainer(model, nn.cross_entropy, optim.AdaGrad(0.1, epsilon=0.01))
    return fitted(trainer, data.arrays(dm.Ragged.of(SENTENCES), LABELS).shuffle().batch(OWN))


@case
def accumulating_step():
    model = trainer_of().model
    step = dm.train.Step(lambda x, y: nn.cross_entropy(model(x), y), sgd())

    def train():
        for start in 0, BATCH:
            step.accumulate(PICTURES[start:][RANK:BATCH:COUNT], LABELS[start:][RANK:BATCH:COUNT])
        step.apply()
        return [0]

    return trained(model.parameters, train)


@case
def two_types():
    single, double = dm.Variable(np.full(6, RANK, np.float32)), dm.Variable(np.full(6, RANK, np.float64))
    step = dm.train.Step(lambda x: ((x - single) ** 2).mean() + ((x - double) ** 2).mean(), optim.SGD(0.1))
    return trained(lambda: [single, double], lambda: [0 * float(step(own_batch()[0])) for _ in range(2)])


@case
def cut_messages():
    """As if weights and buckets were too long for MPI to count."""
    with mock.patch.object(wire, "_MOST_BYTES", 40):
        return fit()


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = (nn.Linear(3).build((1, 36)) for _ in range(2))

    def forward(self, x, side):
        return getattr(self, side)(x.reshape(-1, 36))


def two_headed():
    dm.seed(RANK)
    model = TwoHeads()
    return model, dm.train.Step(lambda x, y, side: nn.cross_entropy(model(x, side), y), sgd())


@case
def parameters_that_come_late():
    model, step = two_headed()
    return trained(model.parameters, lambda: [0 * float(step(*own_batch(), side)) for side in ["left", "right"] * 2])


@case
def different_heads():
    """Their gradients have the same shapes."""
    _, step = two_headed()
    for side in "left", "right":
        step(*own_batch(), side)
    return error_of(lambda: step(*own_batch(), "right" if RANK else "left"))


@case
def different_first_heads():
    return error_of(lambda: two_headed()[1](*own_batch(), "right" if RANK else "left"))


@case
def different_rates():
    trainer = trainer_of()
    trainer.step(*own_batch())
    trainer.optimizer.rate = 0.2 if RANK else 0.02
    return error_of(lambda: trainer.step(*own_batch()))


@case
def buckets():
    """Each large weight fills one."""
    dm.seed(RANK)
    model = nn.Sequential(nn.Flatten(), *(nn.Linear(size) for size in (1100, 1000, 1100, 3))).build((1, 1, 6, 6))
    step = dm.train.Step(lambda x, y: nn.cross_entropy(model(x), y), optim.SGD(0.01))
    result = trained(model.parameters, lambda: [0 * float(step(*own_batch()))])
    kernels = ["product" if kernel.flops else kernel.ops[0] for kernel in step.plan.kernels if kernel.ops]
    return result | {"kernels": kernels}


@case
def two_sums_in_one_ranks_plan():
    """There the second leaves before the first is back. The others run eagerly, on tensors in another layout."""
    if not (ranks := joining.group()):
        return None

    def both(*tensors):
        return [combined(ranks, {"w": x})["w"] for x in tensors]

    arrays = PICTURES[0, 0], PICTURES[1, 0]
    sums = both(*(dm.tensor(x.T.copy()).transpose(1, 0) for x in arrays)) if RANK else dm.compile(both)(*arrays)
    return flat(sums), flat(arrays)


def saving(make, name, at):
    """Train for two epochs, with a checkpoint after that step."""
    whole, path = make(), f"{name}-{COUNT}"

    def save(event):
        if isinstance(event, dm.train.StepEnd) and event.step == at:
            whole.save_checkpoint(path)

    whole.fit(pictures(), 2, on_event=save)
    return whole, path


@case
def exact_resume():
    def make():
        return trainer_of(nn.BatchNorm(), nn.Dropout(0.5))

    (whole, path), again = saving(make, "native-exact", at=4), make()
    again.load_checkpoint(path)
    again.fit(pictures(), 2)
    return [flat(trainer.model.parameters()) for trainer in (whole, again)]


@case
def resume_from_two():
    saving(trainer_of, "native", at=1)
    again = trainer_of()
    again.load_checkpoint("native-2")
    return trained(again.model.parameters, lambda: [end.loss for end in again.fit(pictures(), 2)])


@case
def resume_with_another_total():
    """The samples of each step that is left in the epoch."""
    again, events = trainer_of(), []
    again.load_checkpoint("native-2")
    again.fit(data.arrays(PICTURES, LABELS).shuffle().random_flip().batch(BATCH // 2), on_event=events.append)
    return [event.samples for event in events if isinstance(event, dm.train.StepEnd)]


@case
def dropout_mask():
    dm.seed(0)
    weight, layer = dm.Variable(np.ones(64, np.float32)), nn.Dropout(0.5)

    def objective(x):
        kept = layer(weight * ops.ones((1, 64)))
        return (kept * x).sum(), kept

    return dm.train.Step(objective, optim.SGD(0.1))(np.float32(RANK))[1].numpy() > 0


@case
def statistics_after_a_test():
    trainer = trainer_of(nn.BatchNorm())
    trainer.fit(pictures(), 1, test=pictures())
    return flat([trainer.model[1].mean, trainer.model[1].variance])


@case
def written_twice():
    """The others come to the file only when rank 0 is done with it."""
    path, done, trainer = Path(f"twice-{COUNT}"), Path(f"done-{COUNT}"), trainer_of()
    while RANK and not done.exists():
        time.sleep(0.01)
    for _ in range(2):
        write_atomically(path, b"%d" % RANK)
    done.touch()
    trainer.step(*own_batch())
    return path.read_text()


@case
def threads():
    return dm.get_threads()


@case
def not_finite():
    trainer, (x, y) = trainer_of(), own_batch()
    trainer.step(x, y)
    before = flat(trainer.model.parameters())
    error = error_of(lambda: trainer.step(x * np.float32("nan" if RANK == COUNT - 1 else 1), y))
    unchanged = np.array_equal(before, flat(trainer.model.parameters()))
    trainer.step(x, y)
    return {"error": error, "unchanged": unchanged, "after": flat(trainer.model.parameters())}


@case
def different_nets():
    return error_of(lambda: trainer_of(nn.ReLU() if RANK else nn.ELU()).fit(pictures()))


@case
def different_data():
    return error_of(lambda: trainer_of().fit(pictures(24 + 6 * RANK)))


@case
def out_of_step():
    trainer = trainer_of()
    trainer.step(*own_batch())
    return error_of(lambda: trainer.step(*own_batch()) if RANK else trainer.evaluate([own_batch()]))


@case
def same_batch():
    return warnings_of(lambda: trainer_of().step(PICTURES, LABELS))


@case
def own_lists():
    return warnings_of(lambda: trainer_of().fit([own_batch()] * 3))


@case
def own_split():
    """One rank would train on what another holds out."""
    train, _ = data.arrays(PICTURES, LABELS).split(0.3, seed=RANK)
    return warnings_of(lambda: trainer_of().fit(train.batch(OWN)))


@case
def own_pictures():
    return warnings_of(lambda: trainer_of().fit(data.arrays(PICTURES + RANK, LABELS).batch(OWN)))


@case
def own_test_lists():
    return warnings_of(lambda: trainer_of().evaluate([own_batch()] * 3))


@case
def own_update():
    return warnings_of(lambda: sgd().update([dm.Variable(1.0)], [1.0]))
