"""The page, in headless Chromium."""

import shutil

import numpy as np
import pytest
import torch
from playwright.sync_api import expect, sync_playwright

import bitlens
from harness import PATIENCE, ROOT, SMALL_MODEL, Server, write_scripted_model

QUESTION = "What is the capital of France?"
MARKUP = '<img src=x onerror="window.ran = 1"><script>window.ran = 1</script>'
REPLY = f"""{MARKUP} **bold** `<b>` [a](javascript:alert(1)) ![b](https://example.org/b.png)

1. one
   - inner
2. two

```html
<i>code</i>
```

| x | y |
|---|---|
| 1 | <u> |"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or if the page asks anything of another host."""
    opened, faults = browser.new_page(), []
    opened.set_default_timeout(1000 * PATIENCE)
    opened.on("pageerror", faults.append)
    opened.on(
        "request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url)
    )
    yield opened
    opened.close()
    assert not faults


@pytest.fixture(scope="module")
def smol():
    with Server(SMALL_MODEL, "--dtype", "f32", "--math", "exact", "--temperature", 0) as running:
        yield running


def ask(page, text):
    page.fill("#message", text)
    page.keyboard.press("Enter")
    expect(page.locator("#retry")).to_be_visible()
    return page.locator(".markdown").last.inner_text()


def numbers(page, selector, name):
    return page.locator(selector).evaluate_all(f"all => all.map(cell => +cell.dataset.{name})")


def test_a_chat_its_lens_and_an_edit_agree_with_python(page, smol):
    page.goto(smol.url)
    answer = ask(page, QUESTION)
    assert "Paris" in answer and "a second" in page.inner_text("footer")
    page.click("text=Look inside")
    expect(page.locator("#tokens [tabindex='0']")).to_be_focused()
    for _ in " Paris", ".":
        page.keyboard.press("ArrowLeft")
    expect(page.locator("#tokens [aria-selected=true]")).to_have_text("is")
    expect(page.locator("#layers thead th").last).to_have_text("·is")

    model = bitlens.load(SMALL_MODEL, dtype="f32")
    messages = [{"role": "user", "content": QUESTION}]
    prompt = model.tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=False
    )
    tokens = model.to_tokens(prompt + answer[: answer.index(" is")], prepend_bos=False)
    logits, cache = model.run_with_cache(tokens)
    rivals = logits[0, -1].double().log_softmax(-1).topk(6).values
    np.testing.assert_allclose(numbers(page, "#rivals .number", "logprob"), rivals, atol=1e-5)
    layers = model.cfg.n_layers
    residuals = torch.cat([cache["resid_post", layer][:, -7:] for layer in range(layers)[::-1]])
    best = model(residuals, start_at_layer=layers).double().log_softmax(-1).max(-1).values
    np.testing.assert_allclose(numbers(page, "#layers td", "logprob"), best.ravel(), atol=1e-5)
    page.fill("#head-layer", "0")
    looked = cache["pattern", 0][0, :, -1, 1:].max(-1).values
    np.testing.assert_array_equal(np.float32(numbers(page, "#heads .number", "weight")), looked)

    for head in range(model.cfg.n_heads):
        page.click(f"#silence-{head}")
    expect(page.locator("#after")).to_have_attribute("aria-busy", "false")

    def silence(z, hook):
        z[:] = 0

    with model.hooks(fwd_hooks=[("blocks.0.attn.hook_z", silence)]):
        edited = model.generate(messages, max_new_tokens=12, do_sample=False, verbose=False)
    assert page.text_content("#before") == answer != edited
    assert page.text_content("#after").startswith(edited)


def test_steering_changes_the_reply_and_the_map_shows_each_layer(page, smol):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(smol.url)
    page.click("#toggle-settings")
    page.fill("[name=max_tokens]", "12")
    answer = ask(page, "How was your day?")
    page.click("nav >> text=Lens")
    page.fill("#strength", "2")
    expect(page.locator("#after mark")).not_to_be_empty()
    assert page.text_content("#before") == answer
    for view in ("Lens", "Chat", "Checkpoint"):
        page.click(f"nav >> text={view}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#planes td").all_inner_texts() == ["BF16"] * 30 * 7


def test_a_reply_can_be_stopped_and_retried(page, smol):
    page.goto(smol.url)
    page.fill("#message", "Tell a very long story.")
    page.keyboard.press("Enter")
    for _ in range(2):
        expect(page.locator(".markdown p").first).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.locator("footer")).to_contain_text("stopped")
        smol.wait_until(lambda now: now["requests_running"] == 0)
        page.click("#retry")
    assert page.locator("article.assistant").count() == 1


def test_markup_stays_text_behind_a_key(page, tmp_path):
    model = write_scripted_model(
        tmp_path, {"<cue>": ["<think>", f"Hm {MARKUP}", "</think>", REPLY]}
    )
    (tmp_path / "chat_template.jinja").write_text("{{ messages[-1].content }}<cue>")
    with Server(model, "--temperature", 0, "--name", MARKUP, key="secret") as server:
        page.goto(server.url)
        for key in ("wrong", "secret"):
            expect(page.locator("#key")).to_be_focused()
            page.fill("#key", key)
            page.keyboard.press("Enter")
            expect(page.locator("#notice" if key == "wrong" else "#message")).to_be_visible()
        assert ask(page, MARKUP).startswith(f"{MARKUP} bold <b> [a](javascript:alert(1)) b")
        assert page.text_content("details:not([open]) div") == f"Hm {MARKUP}"
        texts = [page.text_content(f".markdown {part}") for part in ("ol ul li", "pre", "td + td")]
        assert texts == ["inner", "<i>code</i>", "<u>"]
        page.click("text=Look inside")
        expect(page.locator("#looked-at")).to_contain_text(MARKUP)
        assert page.locator("main :is(img, script, i, u, b), header img").count() == 0
        assert page.evaluate("window.ran") is None


def test_a_picture_reaches_the_model(page):
    folder = ROOT / "tests/fixtures/images"
    with Server(folder / "gemma3/model", "-c", 64) as server:
        page.goto(server.url)
        expect(page.locator("#attach")).to_be_visible()
        page.set_input_files("#files", folder / "wide.png")
        expect(page.locator("#attachments img")).to_be_visible()
        with page.expect_request("**/chat/completions") as sent:
            ask(page, "What?")
        assert sent.value.post_data_json["messages"][0]["content"][0]["type"] == "image_url"
        page.click("text=Look inside")
        expect(page.locator("#layers td").first).to_be_visible()
