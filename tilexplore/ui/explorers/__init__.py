"""Each explorer is a pure function from an object and its controls to a scene."""
