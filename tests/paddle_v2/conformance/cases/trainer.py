"""Events, metrics, feeding and inference."""

import paddle.v2 as paddle
from kit import P, batches, classifier, dense, flat, ids, infer, rows, seeded, train, vectors

layer = paddle.layer
ERROR = "classification_error_evaluator"


def case_event_order():
    _, cost = classifier(dense("x", 3), 2)
    parameters = seeded(cost)
    log, bias = [], []

    def handler(event):
        for kind in "BeginPass", "BeginIteration", "EndForwardBackward", "EndIteration", "EndPass":
            if isinstance(event, getattr(paddle.event, kind)):
                place = [event.pass_id] if kind.endswith("Pass") else [event.pass_id, event.batch_id]
                log.append(" ".join([kind] + [str(n) for n in place]))
                bias.append(flat(parameters, "out.b")[0])

    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(learning_rate=0.1))
    trainer.train(batches(rows(vectors(1, 5, 3), ids(2, 5, 2)), 3), num_passes=2, event_handler=handler)
    return {"events": log, "bias at each event": bias}


def case_metrics_and_test():
    """Batches of 5, 5 and 1: pass and test figures weigh samples, not batches."""
    _, cost = classifier(dense("x", 4), 3)
    trainer = paddle.trainer.SGD(cost, seeded(cost), paddle.optimizer.Momentum(learning_rate=0.1))
    result = {"batch error": [], "pass error": [], "test error": [], "test cost": []}

    def handler(event):
        if isinstance(event, paddle.event.EndIteration):
            result["batch error"].append(event.metrics[ERROR])
        if isinstance(event, paddle.event.EndPass):
            tested = trainer.test(reader=batches(rows(vectors(3, 7, 4), ids(4, 7, 3)), 5))
            result["pass error"].append(event.metrics[ERROR])
            result["test error"].append(tested.metrics[ERROR])
            result["test cost"].append(tested.cost)

    trainer.train(batches(rows(vectors(1, 11, 4), ids(2, 11, 3)), 5), num_passes=3, event_handler=handler)
    return result


def case_feeding():
    """Without a map, columns follow the order in which the data layers were made."""
    y, b, _, a = dense("y", 2), dense("b", 2), dense("unused", 2), dense("a", 2)
    out = layer.fc(input=[a, b], size=2, param_attr=[P("wa"), P("wb")], bias_attr=False)
    cost = layer.square_error_cost(input=out, label=y)
    parameters = seeded(cost)
    samples = rows(*[vectors(seed, 4, 2) for seed in range(4)])
    trainer, report = train(
        cost, parameters, paddle.optimizer.Momentum(learning_rate=0.1), samples, 2, feeding={"a": 3, "b": 0, "y": 2}
    )
    report["test, default"] = trainer.test(batches(samples, 3)).cost
    report["test, list"] = trainer.test(batches(samples, 3), feeding=["a", "y", "b"]).cost
    report["infer, default"] = infer(out, samples, parameters)
    report["infer, extra key"] = infer(out, samples, parameters, feeding={"a": 0, "b": 2, "y": 9})
    report["infer, ids"] = infer(layer.max_id(input=out), samples, parameters, field="id")
    return report
