"""Saves after every step. The last rank meets the fault that the argument names, after the third."""

import os
import signal
import sys

import demitasse as dm
from demitasse import data, nn, optim

trainer = dm.Trainer(nn.Sequential(nn.Flatten(), nn.Linear(10)), nn.cross_entropy, optim.SGD(0.01))


def on_event(event):
    if isinstance(event, dm.train.StepEnd):
        trainer.save_checkpoint("checkpoint")
        if event.step == 3 and dm.ranks.rank() == dm.ranks.count() - 1:
            if sys.argv[1] == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyError("the listener's mistake")


trainer.fit(data.sample("test").batch(10), on_event=on_event)
