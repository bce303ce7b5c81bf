"""How verl cuts a batch of responses among ranks, minibatches and micro-batches."""
