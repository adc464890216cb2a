"""The twin of train.py, at PyTorch's pace without torch.compile: channels last, and the whole step one CUDA graph."""

import itertools

import recipe
import torch
from torch import nn


def conv(before, width):
    return nn.Sequential(nn.Conv2d(before, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True))


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Resnet9(nn.Sequential):
    def __init__(self):
        super().__init__(
            *(conv(3, 64), conv(64, 128), nn.MaxPool2d(2), Residual(conv(128, 128), conv(128, 128))),
            *(conv(128, 256), nn.MaxPool2d(2)),
            *(conv(256, 512), nn.MaxPool2d(2), Residual(conv(512, 512), conv(512, 512))),
            *(nn.MaxPool2d(4), nn.Flatten(), nn.Linear(512, 10)),
        )

    def forward(self, x):
        return super().forward(x) / 8


def vgg():
    layers, before = [], 3
    for width, rates in [(64, [0.3]), (128, [0.4]), *((width, [0.4, 0.4]) for width in (256, 512, 512))]:
        for after in *map(nn.Dropout, rates), nn.MaxPool2d(2):
            layers += [conv(before, width), after]
            before = width
    hidden = [nn.Linear(512, 512), nn.BatchNorm1d(512), nn.ReLU(True), nn.Dropout(0.5), nn.Linear(512, 512)]
    return nn.Sequential(*layers, nn.Dropout(0.5), nn.Flatten(), *hidden, nn.Linear(512, 10))


def initialize(layer):
    """As demitasse does."""
    if isinstance(layer, nn.Conv2d):
        nn.init.kaiming_normal_(layer.weight)
    elif isinstance(layer, nn.Linear):
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)


def captured(launch, optimizer):
    """The steps that a capture needs first have a rate of 0, and their momentum is forgotten."""
    torch.cuda.synchronize()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        for _ in range(3):
            launch()
    with torch.cuda.graph(graph, stream=stream):
        loss = launch()
    for state in optimizer.state.values():
        state["momentum_buffer"].zero_()
    return lambda: graph.replay() or loss


def main():
    args = recipe.options(__doc__)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    pictures, labels = recipe.load(args.data, "train")
    arrays = pictures, labels, recipe.LINES, recipe.MEAN, recipe.STD
    pictures, labels, lines, mean, std = (torch.from_numpy(array).to(args.device) for array in arrays)
    model = (Resnet9() if args.model == "resnet9" else vgg()).apply(initialize)
    model.to(args.device, memory_format=torch.channels_last)
    rate = torch.zeros((), device=args.device)
    draw = torch.zeros(3, args.batch, dtype=torch.int32, device=args.device)
    settings = {"momentum": recipe.MOMENTUM, "weight_decay": recipe.WEIGHT_DECAY, "nesterov": True, "fused": True}
    optimizer = torch.optim.SGD(model.parameters(), rate, **settings)
    is_narrow = (args.device, args.precision) == ("cuda", "bf16")

    def logits(pictures):
        with torch.autocast(args.device, torch.bfloat16, enabled=is_narrow, cache_enabled=False):
            return model(((pictures - mean) / std).permute(0, 3, 1, 2)).float()

    def launch():
        optimizer.zero_grad()
        chosen, rows, columns = draw
        crops = pictures[chosen[:, None, None], lines[rows][:, :, None], lines[columns][:, None]]
        loss = nn.functional.cross_entropy(logits(crops), labels[chosen])
        loss.backward()
        optimizer.step()
        return loss.detach()

    replay = captured(launch, optimizer) if args.device == "cuda" else launch
    rates = map(recipe.schedule(args, len(labels)), itertools.count())

    def step(choices):
        rate.fill_(next(rates))
        draw.copy_(torch.from_numpy(choices), non_blocking=True)
        return replay()

    @torch.no_grad()
    def predict(pictures):
        model.eval()
        return logits(torch.from_numpy(pictures).to(args.device)).argmax(1).cpu().numpy()

    recipe.run(args, len(labels), step, predict, recipe.load(args.data, "test"))


if __name__ == "__main__":
    main()
