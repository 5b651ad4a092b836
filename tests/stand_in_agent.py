"""A stand-in for the benchmark's base class of agents, as far as the agent that an export writes relies on it."""

from openai import OpenAI

from tests.scoring.server import Server

HISTORY = [
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Yes?", "reasoning_content": "Greet."},
    {"role": "user", "content": "Add one."},
]


class OpenAIAPIAgent:
    def model_inference(self, messages):
        return self.openai_client.chat.completions.create(
            model=self.model_name, messages=messages, reasoning_effort="high"
        )


def request_of_agent(export):
    """Run the export's agent as if it stood in the benchmark's module, and return the request that it sends."""
    with Server() as server:
        names = {"OpenAI": OpenAI, "OpenAIAPIAgent": OpenAIAPIAgent, "register_role_class": lambda role: role}
        exec((export / "benchmark_agent.py").read_text().replace("http://localhost:8000/v1", server.url), names)
        names["Student"]().model_inference(HISTORY)
    return server.requests[0]
