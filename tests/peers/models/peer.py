"""Runs one task with another agent, set up as its documentation shows: peer.py NAME URL MODEL TASK."""

import os
import sys
from importlib import import_module

STEPS = 5


def smolagents(url: str, model: str, task: str) -> str:
    library = import_module("smolagents")
    agent = library.CodeAgent(
        tools=[],
        model=library.OpenAIModel(model_id=model, api_base=url, api_key="none"),
        additional_authorized_imports=["*"],
        executor_kwargs={"additional_functions": {"open": open}},  # or it could not read the tasks' files
        max_steps=STEPS,
        verbosity_level=0,
    )
    return str(agent.run(task))


def mini_swe_agent(url: str, model: str, task: str) -> str:
    os.environ.update(MSWEA_COST_TRACKING="ignore_errors", MSWEA_SILENT_STARTUP="1", LITELLM_LOCAL_MODEL_COST_MAP="True")
    # The text-based set-up is the one for models without tool calling.
    path = import_module("minisweagent").package_dir / "config/mini_textbased.yaml"
    config = import_module("yaml").safe_load(path.read_text())
    config["model"]["model_kwargs"].update(api_base=url, api_key="none")
    config["agent"].pop("mode")
    agent = import_module("minisweagent.agents.default").DefaultAgent(
        import_module("minisweagent.models.litellm_textbased_model").LitellmTextbasedModel(
            model_name="openai/" + model, **config["model"]
        ),
        import_module("minisweagent.environments.local").LocalEnvironment(**config["environment"]),
        **{**config["agent"], "step_limit": STEPS + 1},
    )
    agent.run(task)
    # It has no final answer, so anything in its last exchanges counts as one.
    return "\n".join(str(message.get("content")) for message in agent.messages[2:][-4:])


if __name__ == "__main__":
    print({"smolagents": smolagents, "mini-swe-agent": mini_swe_agent}[sys.argv[1]](*sys.argv[2:]))
