"""Caption pictures with attention, after "Show, Attend and Tell" (Xu et al., 2015).

Run it with `demitasse run`. Without --captions it learns to say which garments lie where on a canvas.
"""

import argparse
import json
import sys
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import canvases
import corpus
import model
import numpy as np
import paddle.fluid as fluid
from bleu import bleu
from caption_files import sentence_of
from drawing import draw
from paddle.fluid import layers

from demitasse import DemitasseError

BATCH, DRAWN = 32, 6
executor = fluid.Executor(fluid.CPUPlace())


@contextmanager
def new_program(seed, side):
    """Layers made inside go to a new program. Gives it, its startup program and its pictures."""
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = seed
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        yield main, startup, fluid.data("pictures", [None, 3, side, side])


def minimize(loss, steps):
    rate = layers.polynomial_decay(5e-3, steps, end_learning_rate=0)
    fluid.optimizer.Adam(rate, grad_clip=fluid.clip.GradientClipByGlobalNorm(1.0)).minimize(loss)


def fit(title, program, loss, samples, steps, encode):
    """`samples` are (picture, target), and `encode` makes an array of a batch's targets."""
    losses = []
    for step in range(1, steps + 1):
        pictures, targets = zip(*islice(samples, BATCH), strict=True)
        losses += executor.run(program, {"pictures": np.stack(pictures), "targets": encode(targets)}, [loss])
        if step % 250 == 0 or step == steps:
            print(f"{title}, step {step}: loss {np.mean(losses[-50:]):.3f}", flush=True)


def pretrain(folder, steps, seed):
    """Train the encoder as part of a classifier of single garments, and save that."""
    with new_program(seed, canvases.CELL) as (program, startup, pictures):
        loss = model.classifier_loss(pictures, fluid.data("targets", [None, 1], "int64"), len(canvases.NAMES))
        minimize(loss, steps)
    with fluid.scope_guard(fluid.Scope()):
        executor.run(startup)
        garments = canvases.garments("train", np.random.default_rng(seed))
        fit("classifier", program, loss, garments, steps, np.vstack)
        fluid.io.save_params(executor, str(folder), program)
    return folder


def train(data, resnet, encoder, steps, seed):
    """Return the trained program without its optimizer, and its attention."""
    with new_program(seed, data.side) as (program, startup, pictures):
        captioner = model.Captioner(pictures, len(data.vocabulary.words), resnet)
        loss, attention = captioner.follow(fluid.data("targets", [None, None], "int64"))
        trained = program.clone(for_test=True)
        minimize(loss, steps)
    executor.run(startup)
    fluid.io.load_vars(executor, str(encoder), program, predicate=model.in_encoder)
    fit("captioner", program, loss, data.training, steps, data.vocabulary.encode)
    return trained, attention


def caption(data, resnet, pictures, beams):
    """The words for each picture."""
    with new_program(0, data.side) as (program, _, fed):
        found = model.Captioner(fed, len(data.vocabulary.words), resnet).search(beams, data.longest)
    program, captions = program.clone(for_test=True), []
    for start in range(0, len(pictures), 100):
        (rows,) = executor.run(program, {"pictures": np.stack(pictures[start : start + 100])}, [found])
        captions += map(data.vocabulary.decode, rows)
    return captions


def report(path, names, captions, references):
    results = [
        {"picture": name, "caption": sentence_of(words), "references": list(map(sentence_of, truths))}
        for name, words, truths in zip(names, captions, references, strict=True)
    ]
    path.write_text(json.dumps(results, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    for result in results[:DRAWN]:
        print(f"{result['picture']}: {result['caption']}")
    right = sum(words in truths for words, truths in zip(captions, references, strict=True))
    print(f"exactly right: {right} of {len(names)} unseen pictures ({right / len(names):.1%})")
    print(", ".join(f"BLEU-{order} {100 * bleu(captions, references, order):.1f}" for order in (1, 2, 3, 4)))


def main(args):
    random = np.random.default_rng(args.seed)
    if args.captions:
        side = model.RESNET_SIDE if args.pretrained else model.SIDE
        data = corpus.of_file(args.captions, args.pictures or args.captions.parent, side, args.unseen, random)
    else:
        data = corpus.of_canvases(args.unseen, random)
    args.out.mkdir(parents=True, exist_ok=True)
    if args.pretrained:
        encoder = model.imagenet_resnet.write_variables(args.out / args.pretrained, args.pretrained, args.weights)
    else:
        encoder = args.encoder or pretrain(args.out / "classifier", args.pretraining_steps, args.seed)
    trained, attention = train(data, args.pretrained, encoder, args.steps, args.seed)
    fluid.io.save_params(executor, str(args.out / "captioner"), trained)
    (args.out / "words.txt").write_text("\n".join(data.vocabulary.words) + "\n", encoding="utf-8")

    names, pictures, references = zip(*data.unseen, strict=True)
    captions = caption(data, args.pretrained, pictures, args.beams)
    report(args.out / "captions.json", names, captions, references)

    # Following a caption that was found repeats the attention of the beam that found it.
    pictures, captions = np.stack(pictures[:DRAWN]), captions[:DRAWN]
    (looks,) = executor.run(trained, {"pictures": pictures, "targets": data.vocabulary.encode(captions)}, [attention])
    draw(args.out / "attention.svg", pictures, captions, looks.reshape(len(looks), -1, model.GRID, model.GRID))
    print(f"where it looked: {args.out / 'attention.svg'}")


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"got {text}, but needs 1 or more")
    return int(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--captions", type=Path, help="a file of COCO's JSON or Flickr8k's text")
    parser.add_argument("--pictures", type=Path, help="the folder of its pictures, by default its own")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--encoder", type=Path, help="a folder of saved variables that has the encoder's")
    source.add_argument("--pretraining-steps", type=positive, default=1500)
    source.add_argument("--pretrained", choices=model.imagenet_resnet.NETS, help="encode with this ImageNet net")
    parser.add_argument("--weights", type=Path, help="a folder with its model.safetensors, in place of Hugging Face")
    parser.add_argument("--steps", type=positive, default=1500)
    parser.add_argument("--beams", type=positive, default=3)
    parser.add_argument("--unseen", type=positive, default=1000, help="the most pictures to test on")
    parser.add_argument("--seed", type=positive, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/captioning"))
    arguments = parser.parse_args()
    if arguments.pictures and not arguments.captions:
        parser.error("--pictures needs --captions")
    if arguments.weights and not arguments.pretrained:
        parser.error("--weights needs --pretrained")
    try:
        main(arguments)
    except (DemitasseError, OSError) as error:
        sys.exit(f"error: {error}")
