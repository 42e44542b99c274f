"""The attention explorer: one row of an online softmax, key tile by key tile."""
