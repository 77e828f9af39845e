"""Pictures in a chat, through the `openai` client."""

import base64

import openai
import pytest

from harness import RANDOM_MODEL, ROOT, Server, bitlens

IMAGES = ROOT / "tests/fixtures/images"
GREEDY = {"temperature": 0, "max_tokens": 8, "logprobs": True}


def data_url(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


def asking(*urls, text="What is it?"):
    parts = [{"type": "image_url", "image_url": {"url": url, "detail": "auto"}} for url in urls]
    return [*parts, {"type": "text", "text": text}]


WIDE, TALL = (data_url((IMAGES / name).read_bytes()) for name in ("wide.png", "tall.png"))


@pytest.fixture(scope="module")
def seeing():
    with Server(IMAGES / "gemma3/model", "-c", 128) as server:
        yield server


def test_a_reply_is_that_of_run_and_depends_on_the_picture(seeing):
    wide, tall, again = (seeing.chat(asking(url), **GREEDY) for url in (WIDE, TALL, WIDE))
    flags = ["--image", IMAGES / "wide.png", "-p", "What is it?", "--temperature", 0, "-n", 8]
    assert bitlens("run", IMAGES / "gemma3/model", *flags)[:-1] == wide.choices[0].message.content
    assert wide.choices[0].logprobs == again.choices[0].logprobs != tall.choices[0].logprobs
    before_picture = len("user: \n\n") + 1
    assert tall.usage.prompt_tokens_details.cached_tokens == before_picture
    assert again.usage.prompt_tokens_details.cached_tokens == again.usage.prompt_tokens - 1


def test_a_template_that_reads_only_parts_is_given_a_plain_message_as_one(seeing):
    assert seeing.chat("Hello", max_tokens=1).usage.prompt_tokens == len("user: Hello_assistant: ")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (asking((IMAGES / "wide.png").as_uri()), "opens no file"),
        (asking(str(IMAGES / "wide.png")), "opens no file"),
        (asking("data:image/png;base64,@@@@"), "not base64"),
        (asking(data_url(b"GIF89a")), "a GIF"),
        (asking(data_url((IMAGES / "wide.png").read_bytes()[:-40])), "cut off"),
        (asking(*[WIDE] * 15), "the context holds 128"),
        (asking(WIDE, text="<start_of_image>"), "for each picture"),
        ([{"type": "video_url", "video_url": {"url": WIDE}}], "video"),
    ],
)
def test_what_cannot_be_seen_is_refused(seeing, content, words):
    with pytest.raises(openai.BadRequestError, match=words):
        seeing.chat(content)


def test_no_address_is_fetched(seeing):
    with pytest.raises(openai.BadRequestError, match="fetches no address"):
        seeing.chat(asking(seeing.url + "/health"))


def test_a_model_of_text_says_so():
    with Server(RANDOM_MODEL) as server, pytest.raises(openai.BadRequestError, match="only text"):
        server.chat(asking(WIDE))
