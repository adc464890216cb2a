"""The last rank gets Ctrl-C between the sum of the gradients and its update. It catches that, and all go on."""

from contextlib import suppress
from unittest import mock

import demitasse as dm
from demitasse import data, nn, optim
from demitasse.ranks.group import Group

model = nn.Sequential(nn.Flatten(), nn.Linear(10))
step = dm.train.Step(lambda x, y: nn.cross_entropy(model(x), y), optim.SGD(0.01))
batch = list(data.sample("test").batch(10))[dm.ranks.rank()]
finish_sums = Group.finish_sums


def interrupted(group):
    sums = finish_sums(group)
    if group.rank == group.count - 1:
        raise KeyboardInterrupt
    return sums


step(*batch)
with suppress(KeyboardInterrupt), mock.patch.object(Group, "finish_sums", interrupted):
    step(*batch)
step(*batch)
