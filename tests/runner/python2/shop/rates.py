RATE = 7 / 2
