"""Agent frameworks, with their default settings, against a real SmolLM2."""

import agents
import anthropic
import instructor
import openai
import pydantic
import pydantic_ai
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from harness import SMALL_MODEL, Server

QUESTION = "What is the weather in Oslo?"
FACT = "Ada is 36 years old. Give her name and age."
USER = [{"role": "user", "content": QUESTION}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class Person(pydantic.BaseModel):
    name: str
    age: int


def weather(city: str) -> str:
    """Tells the weather in a city."""
    return f"It is snowing in {city}."


@pytest.fixture(scope="module")
def smol():
    with Server(SMALL_MODEL, "--quantize", "q8_0", "--temperature", 0, "-c", 512) as running:
        yield running


def test_openai(smol):
    assert (
        smol.client.responses.parse(model="m", input=FACT, text_format=Person).output_parsed.age
        == 36
    )
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    message = (
        smol.chat(QUESTION, tools=tools, tool_choice=tools[0] | {"function": {"name": "weather"}})
        .choices[0]
        .message
    )
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": weather("Oslo")}
    assert "Oslo" in message.tool_calls[0].function.arguments
    assert (
        smol.chat(messages=[*USER, message, result], tools=tools, max_tokens=8)
        .choices[0]
        .message.content
    )


def test_anthropic(smol):
    client = anthropic.Anthropic(base_url=smol.url, api_key="none")
    reply = client.messages.parse(
        model="m", max_tokens=50, messages=[{"role": "user", "content": FACT}], output_format=Person
    )
    assert reply.parsed_output.age == 36


def test_openai_agents(smol):
    client = openai.AsyncOpenAI(base_url=smol.url + "/v1", api_key="none")
    agent = agents.Agent(
        "reader", model=agents.OpenAIResponsesModel("m", client), output_type=Person
    )
    run = agents.Runner.run_sync(agent, FACT, run_config=agents.RunConfig(tracing_disabled=True))
    assert run.final_output.age == 36


@pytest.mark.parametrize("api", [OpenAIChatModel, OpenAIResponsesModel])
def test_pydantic_ai(smol, api):
    model = api("m", provider=OpenAIProvider(base_url=smol.url + "/v1", api_key="none"))
    assert pydantic_ai.Agent(model, output_type=Person).run_sync(FACT).output.age == 36


def test_instructor(smol):
    client = instructor.from_openai(smol.client)
    assert (
        client.create(
            model="m", messages=[{"role": "user", "content": FACT}], response_model=Person
        ).age
        == 36
    )


def test_langchain(smol):
    model = ChatOpenAI(model="m", base_url=smol.url + "/v1", api_key="none", max_tokens=40)
    assert model.with_structured_output(Person).invoke(FACT).age == 36
    call = model.bind_tools([tool(weather)], tool_choice="weather").invoke(QUESTION)
    result = tool(weather).invoke(call.tool_calls[0])
    assert "Oslo" in result.content and model.invoke([HumanMessage(QUESTION), call, result]).content
