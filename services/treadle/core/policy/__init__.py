"""The choices: each function looks at the state and emits facts."""
