"""Files of weights, and the models that people download."""
