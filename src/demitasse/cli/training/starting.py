"""From the flags of `demitasse train` to a job that is ready to run, new or resumed."""

import os
from dataclasses import asdict, dataclass, replace

from demitasse.cli.training import sources
from demitasse.cli.training.unreadable import naming_all_unreadable
from demitasse.core.errors import ArgumentError, DataError, MissingFileError
from demitasse.core.seeds import seed
from demitasse.data import Pipeline
from demitasse.ranks import count
from demitasse.runs import recipe
from demitasse.runs.folder import Run, RunFolder, saved_name
from demitasse.runs.nets import BUILT_IN, Net
from demitasse.runs.preprocessing import Preprocessing, typical_side
from demitasse.train import Trainer


@dataclass(frozen=True)
class Request:
    """The flags that shape a run. Those that were not given are None."""

    model: str | None
    data: str | None
    test_data: str | None
    root: str | None
    epochs: int | None
    rate: float | None
    batch: int | None
    size: int | None
    flip: bool | None
    dropout: float | None
    seed: int | None
    pretrained: bool | None = None
    weights: str | None = None

    def located(self) -> "Request":
        """The same, with paths that hold in any working directory, and the batch of all ranks together."""
        return replace(
            self,
            batch=self.batch and self.batch * count(),
            data=None if self.data is None else sources.located(self.data),
            test_data=None if self.test_data is None else sources.located(self.test_data),
            root=None if self.root is None else os.path.realpath(os.path.expanduser(self.root)),
            weights=None if self.weights is None else os.path.abspath(os.path.expanduser(self.weights)),
        )


@dataclass(frozen=True)
class Job:
    folder: RunFolder
    run: Run
    net: Net
    splits: sources.Splits
    batches: Pipeline
    trainer: Trainer
    is_new: bool


def fresh(request: Request, folder: RunFolder, overwrite: bool) -> Job:
    request = request.located()
    if request.model is None or request.data is None:
        raise ArgumentError(
            f"a new run needs --model ({', '.join(BUILT_IN)}, or FILE.py:FUNCTION) "
            f"and --data ({', '.join(sources.DATA_SETS)}, a folder or a list file)"
        )
    net, pretrained = Net.named(request.model), bool(request.pretrained or request.weights)
    if pretrained:
        net = net.pretrained_form()
    folder.check_free(overwrite)
    splits = sources.open_splits(request.data, request.test_data, request.root)
    with naming_all_unreadable(splits):
        side = typical_side(splits.train)
    epochs = request.epochs or recipe.EPOCHS
    size = request.size or recipe.fitted_size(net, side)
    batch = request.batch or recipe.fitted_batch(len(splits.train), size, count())
    # Unknown pictures may be letters, road signs or left and right hands, whose mirror image is another class.
    safe_to_flip = request.data in sources.DATA_SETS and sources.DATA_SETS[request.data].flip
    chosen = recipe.Recipe(
        request.data,
        request.test_data,
        request.root,
        epochs=epochs,
        rate=request.rate or recipe.fitted_rate(net, min(batch, len(splits.train)), pretrained),
        batch=batch,
        flip=safe_to_flip if request.flip is None else request.flip,
        dropout=recipe.fitted_dropout(net, epochs * len(splits.train)) if request.dropout is None else request.dropout,
        seed=request.seed or 0,
        pretrained=pretrained,
        weights=request.weights,
    )
    if pretrained:
        preprocessing = Preprocessing.of_imagenet(size, side)
    else:
        with naming_all_unreadable(splits):
            preprocessing = Preprocessing.measured(splits.train, splits.channels, size, side)
    run = Run(saved_name(net), splits.classes, preprocessing, chosen, splits.digest(), results=())
    return _job(folder, run, net, splits, is_new=True)


def resumed(request: Request, folder: RunFolder) -> Job:
    run = folder.read()
    if not os.path.exists(folder.checkpoint):
        raise MissingFileError(f"there is no {folder.checkpoint} to resume from; --overwrite starts the run anew")
    net = folder.net(run)
    if conflicts := _conflicts(request.located(), run, net):
        raise ArgumentError(f"--resume keeps the options of {folder.path}, but {'; '.join(conflicts)}")
    saved = run.recipe
    splits = sources.open_splits(saved.data, saved.test_data, saved.root)
    if splits.digest() != run.data_digest:
        raise DataError(f"the pictures or classes have changed since {folder.path} was trained, so it cannot go on")
    run = replace(run, recipe=replace(saved, epochs=request.epochs or saved.epochs))
    job = _job(folder, run, net, splits, is_new=False)
    job.trainer.load_checkpoint(folder.checkpoint)
    # The checkpoint is written last, so after a crash the results may be an epoch ahead of it.
    return replace(job, run=replace(run, results=run.results[: job.trainer.epoch]))


def _conflicts(request: Request, run: Run, net: Net) -> list[str]:
    saved = {**asdict(run.recipe), "size": run.preprocessing.size}
    conflicts = []
    for name, given in asdict(request).items():
        if given is None:
            continue
        if name == "model":
            other = Net.named(given)
            if run.recipe.pretrained:
                other = other.pretrained_form()
            if (other.name, other.source) != (net.name, net.source):
                conflicts.append(f"--model {other} differs from its {net}")
        elif name == "epochs":
            if given < saved[name]:
                conflicts.append(f"--epochs {given} is less than its {saved[name]}")
        elif name == "flip":
            if given != saved[name]:
                conflicts.append(f"it was started with {'--flip' if saved[name] else '--no-flip'}")
        elif name == "batch" and count() > 1:
            if given != saved[name]:
                conflicts.append(f"--batch {given // count()} on {count()} ranks differs from its {saved[name]} in all")
        elif name == "pretrained":
            if not saved[name]:
                conflicts.append("it was started without --pretrained")
        elif given != saved[name]:
            own = "was not given then" if saved[name] is None else f"differs from its {saved[name]}"
            conflicts.append(f"--{name.replace('_', '-')} {given} {own}")
    return conflicts


def _job(folder: RunFolder, run: Run, net: Net, splits: sources.Splits, *, is_new: bool) -> Job:
    seed(run.recipe.seed)
    # A resumed run has all its weights in its checkpoint, so it needs no network.
    pretrained = is_new and (run.recipe.weights or run.recipe.pretrained)
    model = net.make(len(run.classes), run.preprocessing.shape, pretrained)
    batches = run.recipe.batches(splits.train, run.preprocessing)
    trainer = run.recipe.trainer(model, len(batches))
    folder.check_writable()
    return Job(folder, run, net, splits, batches, trainer, is_new)
