"""The dygraph guide's recipe for deploying also holds for nets with another past than the page's."""

import numpy as np
from manual import ROOT

from demitasse.paddle import fluid
from demitasse.paddle.fluid import dygraph


def make(classes):
    return dygraph.Sequential(dygraph.Conv2D(1, 2, 28), dygraph.BatchNorm(2), dygraph.Conv2D(2, classes, 1))


def test_a_second_net_with_a_new_head_keeps_its_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures = np.ones((1, 1, 28, 28), "float32")
    with dygraph.guard():
        make(10)
        net = make(10)
        net.add_sublayer("2", dygraph.Conv2D(2, 10, 1))
        net.eval()
        expected = net(dygraph.to_variable(pictures)).numpy()
    section = (ROOT / "docs/dygraph.md").read_text(encoding="utf-8").partition("## Deploying")[2]
    with fluid.scope_guard(fluid.Scope()):
        exec(section.split("```")[1].removeprefix("python"), {"fluid": fluid, "net": net, "Net": make})
        program, _, outputs = fluid.io.load_inference_model("model", fluid.Executor())
        (scores,) = fluid.Executor().run(program, {"pictures": pictures}, outputs)
    np.testing.assert_allclose(scores, expected, atol=1e-5)
