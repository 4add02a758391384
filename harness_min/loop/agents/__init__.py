"""Whatever takes a prompt and replies: a command, a function, a model, a replay, a reviewer."""
