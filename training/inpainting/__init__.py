"""Training and evaluation of root reconstruction: the shape space, the root predictor and the decoder."""
