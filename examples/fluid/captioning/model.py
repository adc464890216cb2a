"""The nets. Parameters have names of their own, so that the programs that train and search share them."""

import sys
from pathlib import Path

import paddle.fluid as fluid
from paddle.fluid import layers

sys.path.append(str(Path(__file__).resolve().parents[1]))  # for what it shares with another example
import imagenet_resnet

SIDE, GRID = 64, 8  # of a picture in pixels, and of the grid of places that the encoder makes of it
RESNET_SIDE = 16 * GRID  # three stages of a ResNet make the same grid of this
FEATURES, EMBEDDING, ATTENTION, HIDDEN = 64, 32, 32, 128
START, END, UNKNOWN = range(3)  # the first word ids


def dense(x, size, name, act=None):
    """A linear layer over the last axis."""
    return layers.fc(x, size, len(x.shape) - 1, f"{name}.w", f"{name}.b", act)


def normalized(x, name):
    return layers.batch_norm(
        x,
        "relu",
        param_attr=f"{name}.scale",
        bias_attr=f"{name}.shift",
        moving_mean_name=f"{name}.mean",
        moving_variance_name=f"{name}.variance",
    )


def encoder(pictures):
    """From (batch, 3, height, width) to (batch, FEATURES, height / 8, width / 8)."""
    x = pictures
    for number, channels in enumerate([16, 32, 64, FEATURES]):
        name = f"encoder.{number}"
        x = layers.conv2d(x, channels, 3, padding=1, param_attr=f"{name}.w", bias_attr=False)
        x = normalized(x, name)
        x = layers.pool2d(x, 2, "max", 2) if number < 3 else x
    return x


def resnet_encoder(pictures, net):
    """From any pictures to (batch, FEATURES, GRID, GRID). As in the paper, the ImageNet weights are not trained."""
    if pictures.shape[2] != RESNET_SIDE:
        pictures = layers.resize_bilinear(pictures, [RESNET_SIDE, RESNET_SIDE])
    features = imagenet_resnet.resnet(pictures, net, stages=3, rate=0)
    x = layers.conv2d(features, FEATURES, 1, param_attr="projection.w", bias_attr=False)
    return normalized(x, "projection")


def in_encoder(variable):
    """The predicate by which the captioner takes the encoder's weights from a checkpoint, and no others."""
    return fluid.io.is_parameter(variable) and variable.name.startswith(("encoder.", "resnet."))


def classifier_loss(pictures, labels, classes):
    pooled = layers.pool2d(encoder(pictures), pool_type="avg", global_pooling=True)
    logits = dense(layers.flatten(pooled), classes, "classifier")
    return layers.mean(layers.softmax_with_cross_entropy(logits, labels))


class AttentiveCell(layers.RNNCell):
    """A step of the decoder: choose where to look, then give the LSTM what is there and the previous word."""

    def __init__(self):
        self.lstm = layers.LSTMCell(HIDDEN, param_attr="lstm.w", bias_attr="lstm.b")

    def call(self, word, states, places, keys):
        query = layers.unsqueeze(dense(states[0], ATTENTION, "query"), [1])
        scores = dense(layers.tanh(keys + query), 1, "score")
        attention = layers.softmax(layers.squeeze(scores, [2]))
        seen = layers.reduce_sum(layers.elementwise_mul(places, attention, axis=0), 1)
        seen *= dense(states[0], FEATURES, "gate", "sigmoid")  # words such as "and" need no picture
        hidden, states = self.lstm(layers.concat([word, seen], 1), states)
        return [layers.concat([hidden, seen], 1), attention], states


class Captioner:
    def __init__(self, pictures, vocabulary_size, resnet=None):
        self.vocabulary_size = vocabulary_size
        grid = resnet_encoder(pictures, resnet) if resnet else encoder(pictures)
        features = layers.transpose(layers.reshape(grid, [0, FEATURES, GRID * GRID]), [0, 2, 1])
        # Convolutions tell what is at a place, but not where that is.
        position = fluid.ParamAttr("position", fluid.initializer.Normal(scale=0.5))
        self.places = features + layers.create_parameter([GRID * GRID, FEATURES], "float32", attr=position)
        self.keys = dense(self.places, ATTENTION, "key")
        overview = layers.reduce_mean(self.places, 1)
        self.first_states = [dense(overview, HIDDEN, name, "tanh") for name in ("first_hidden", "first_cell")]

    def embed(self, words):
        return fluid.embedding(words, [self.vocabulary_size, EMBEDDING], param_attr="embedding")

    def logits(self, outputs):
        return dense(outputs[0], self.vocabulary_size, "word")

    def follow(self, captions):
        """The loss of captions that are padded with START, and the attention (batch, steps, places) along them."""
        previous, following = captions[:, :-1], layers.unsqueeze(captions[:, 1:], [2])
        words = self.embed(previous)
        outputs, _ = layers.rnn(AttentiveCell(), words, self.first_states, places=self.places, keys=self.keys)
        losses = layers.softmax_with_cross_entropy(self.logits(outputs), following, ignore_index=START)
        return layers.reduce_sum(losses) / layers.reduce_sum(layers.cast(following != START, "float32")), outputs[1]

    def search(self, beams, most_words):
        """The likeliest caption of each picture that beam search finds, as (batch, steps)."""
        decoder = layers.BeamSearchDecoder(AttentiveCell(), START, END, beams, self.embed, self.logits)
        places, keys = (decoder.tile_beam_merge_with_batch(x, beams) for x in (self.places, self.keys))
        found, _ = layers.dynamic_decode(decoder, self.first_states, most_words, places=places, keys=keys)
        return found[:, :, 0]
