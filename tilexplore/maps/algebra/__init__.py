"""CuTe's operations on plain layouts, which both `tx.algebra` and pasted C++ call."""
