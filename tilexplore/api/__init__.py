"""The decorator and `Traced`, which join the language to the analyses and back ends."""
