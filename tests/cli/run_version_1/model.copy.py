from demitasse import nn


def means():
    return nn.Sequential(nn.GlobalAvgPool(), nn.Linear(3))
