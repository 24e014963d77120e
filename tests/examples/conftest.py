from tests.agent.lab import lab, tidy

__all__ = ["lab", "tidy"]
