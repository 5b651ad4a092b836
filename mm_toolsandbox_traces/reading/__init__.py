"""Read a chat in any spelling, or a raw reply of a model, as user turns and steps."""
