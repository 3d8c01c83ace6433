"""AnyArray, the transfer gate, per-device constants and array primitives."""
